// The speed peer: the official npm packages fold the log that is named, and print their totals.
//
// They predate v4. So a v4 log is relabelled for their reader, its replaces are respelled, its
// system messages are priced here, and its surface is a plain splice, which checks less than theirs.
import { readFileSync } from 'node:fs'
import { zstdCompressSync, zstdDecompressSync } from 'node:zlib'
import { foldSurface } from '@deepseek-ai/dsh-session'
import { JsonlSessionPersistence } from '@deepseek-ai/dsh-session-persistence-jsonl'

// The package ships these files, but does not export them.
const meter = file => import(new URL(`types/${file}.js`, import.meta.resolve('@deepseek-ai/dsh-token-meter')))
const { tokenUsageProjectionDefinition, contextPressureProjectionDefinition } = await meter('usage-projection')
const { contextBreakdownProjectionDefinition } = await meter('breakdown-projection')

async function read(path) {
  let bytes = readFileSync(path)
  const secondFrame = bytes.indexOf(bytes.subarray(0, 4), 4) // The header has the first to itself.
  const header = JSON.parse(zstdDecompressSync(bytes.subarray(0, secondFrame)))
  if (header.version !== 0) {
    const relabelled = zstdCompressSync(JSON.stringify({ ...header, version: 0 }) + '\n')
    bytes = Buffer.concat([relabelled, bytes.subarray(secondFrame)])
  }
  const { events } = await JsonlSessionPersistence.prototype.readZstdPrefix(bytes)
  return { isModern: header.version !== 0, events }
}

function splice(events) {
  const nodes = []
  for (const event of events) {
    const op = event.surfaceOp
    if (op === 'append') nodes.push(event.seq)
    else if (op) {
      event.surfaceOp = { op: op.op, start: op.startSeq, end: op.endSeq }
      const start = nodes.indexOf(op.startSeq)
      nodes.splice(start, nodes.indexOf(op.endSeq) - start + 1, event.seq)
    }
  }
  return nodes
}

function project({ init, apply, view }, events) {
  let state = init()
  for (const event of events) state = apply(state, event)
  return view(state)
}

function systemTokens({ type, data }) {
  if (type !== 'system/message') return 0
  return Math.ceil(data.message.content.map(block => block.text).join('').length / 4) + 4
}

const { isModern, events } = await read(process.argv[2])
const nodes = isModern ? splice(events) : foldSurface(events).nodes
const { messageTokens, toolsTokens } = project(contextBreakdownProjectionDefinition, events)
console.log(JSON.stringify({
  events: events.length,
  nodes: nodes.length,
  tokens: nodes.reduce((total, seq) => total + systemTokens(events[seq]), messageTokens),
  toolsTokens,
  pressure: project(contextPressureProjectionDefinition, events).pressureTokens,
  usage: project(tokenUsageProjectionDefinition, events),
}))
