import trio

from greenroom.actors.kit.branch import open_branch


async def test_branches_stop_in_reverse_order_even_when_cancelled_from_outside(autojump_clock):
    stopped = []

    async def serve(name, cleanup_s):
        try:
            await trio.sleep_forever()
        finally:
            with trio.CancelScope(shield=True):
                await trio.sleep(cleanup_s)
            stopped.append((name, trio.current_time()))

    with trio.move_on_after(100):
        async with open_branch("first") as first, open_branch("second") as second:
            first.start_soon(serve, "store", 1)
            second.start_soon(serve, "session", 5)
            await trio.sleep_forever()

    assert stopped == [("session", 105), ("store", 106)]
