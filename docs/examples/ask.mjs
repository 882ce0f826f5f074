// Sends one prompt in the current directory and prints the answer as it streams.
//
//   node ask.mjs path/to/server.json "What does this project do?"
//
// It needs no packages. Node 20 needs the flag --experimental-websocket.
import { readFileSync } from "node:fs"

const [serverFile, text] = process.argv.slice(2)
const { url, token } = JSON.parse(readFileSync(serverFile, "utf8"))
const socket = new WebSocket(url, { headers: { Authorization: `Bearer ${token}` } })
const waiting = new Map()
let lastID = 0

function call(method, params) {
  socket.send(JSON.stringify({ jsonrpc: "2.0", id: ++lastID, method, params }))
  return new Promise((resolve) => waiting.set(lastID, resolve))
}

function quit(problem) {
  console.error(problem)
  process.exit(1)
}

function show({ type, data }) {
  const ask = { sessionID: data.sessionID, requestID: data.id }
  switch (type) {
    case "session.next.text.delta":
      return process.stdout.write(data.delta.replace(/[^\P{Cc}\n\t]/gu, "")) // No escape codes.
    case "session.next.text.ended":
      return console.log()
    case "permission.v2.asked":
      return call("session.permission.reply", { ...ask, reply: "reject", message: "Only read." })
    case "question.v2.asked":
      return call("session.question.reject", ask)
    case "session.next.run.ended":
      if (data.reason !== "completed") quit(data.error?.message ?? data.reason)
      socket.onclose = null
      socket.close()
  }
}

socket.onerror = socket.onclose = () => quit(`No connection to ${url}. Run: greenroom serve`)

socket.onmessage = (frame) => {
  const message = JSON.parse(frame.data)
  if (message.error) quit(message.error.message)
  if (message.method === "events") message.params.events.forEach(show)
  waiting.get(message.id)?.(message.result)
  waiting.delete(message.id)
}

socket.onopen = async () => {
  const session = await call("session.create", { location: { directory: process.cwd() } })
  const sessionID = session.data.id
  await call("session.events", { sessionID, live: true })
  await call("session.prompt", { sessionID, prompt: { text }, env: process.env })
}
