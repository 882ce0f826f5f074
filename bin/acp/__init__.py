"""`greenroom acp`: the Agent Client Protocol on stdio, as an ordinary client of the daemon."""
