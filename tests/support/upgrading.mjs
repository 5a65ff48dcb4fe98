// Lets a test ask the runtime what it makes of any folder of sessions, without a restart.
import { writeFileSync } from 'node:fs'
import { createServer } from 'node:http'
import { json } from 'node:stream/consumers'
import { isDeepStrictEqual } from 'node:util'

export const inject = ['loader']

// The runtime's own packages, which only its loader can find.
let llm, jsonl

const outcome = attempt => attempt().catch(error => ({ refusal: error.message }))

// Before it saves a migrated log, a host replays each stream and compares it with its answer. The
// wheel cannot start the worker that does so, but it has the parts that the worker uses.
function streamRefusal({ type, seq, data }) {
  if (type !== 'assistant/message' && type !== 'assistant/attempt') return null
  try {
    const replay = new llm.BlockAssembler()
    const chunks = llm.expandAssistantStream(data.stream)
    for (const { chunk } of chunks) replay.push(chunk)
    if (type === 'assistant/attempt' || !chunks.length) return null
    const blocks = data.interrupted === true ? replay.interruptedBlocks() : replay.blocks()
    const logged = [data.message.content, data.usage, data.message.source.replayState]
    const agrees = isDeepStrictEqual(logged, [blocks, replay.usage, replay.replayState])
    return agrees ? null : `the stream at seq ${seq} disagrees with its answer`
  } catch (error) {
    return `the stream at seq ${seq} cannot be replayed: ${error.message}`
  }
}

async function read(store, id) {
  const log = await store.open(id, 'read')
  try {
    const { events } = await log.read()
    return { header: log.header, events, stream: events.map(streamRefusal).find(Boolean) ?? null }
  } finally {
    await log.close()
  }
}

// A store remembers what it has seen of its folder, so each question gets a new one.
async function answer(ctx, { root, compression, ids }) {
  const scope = ctx.isolate('sessionPersistence')
  const mounted = scope.plugin(jsonl, { root, compression })
  try {
    await mounted.await()
    const store = scope.get('sessionPersistence')
    const logs = []
    for (const id of ids) logs.push(await outcome(() => read(store, id)))
    return { list: (await outcome(() => store.list())).refusal ?? null, logs }
  } finally {
    await mounted.dispose()
  }
}

export async function apply(ctx, { portFile }) {
  llm = await ctx.loader.import('@deepseek-ai/dsh-llm')
  jsonl = await ctx.loader.import('@deepseek-ai/dsh-session-persistence-jsonl')
  const server = createServer(async (request, response) => {
    const question = await json(request)
    response.end(JSON.stringify(await outcome(() => answer(ctx, question))))
  })
  server.listen(0, '127.0.0.1', () => writeFileSync(portFile, String(server.address().port)))
  ctx.effect(() => () => server.close())
}
