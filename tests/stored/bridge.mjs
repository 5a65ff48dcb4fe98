// fold-engine's DSH plugin. It decides nothing: it tells a Python child about each hook, and serves
// the child's requests to read events, call the model and append. No failure here may reach a turn.
import { spawn } from 'node:child_process'
import { randomUUID } from 'node:crypto'
import { createInterface } from 'node:readline'

export const name = 'fold-engine'
export const inject = ['tools', 'llm', 'sessions']

const PROTOCOL = 1
const EVENTS_PER_READ = 500
const START_MS = 5000 // A child's first answer, however short live.timeout_ms is.
const SLOW_CALL_MS = 120_000 // A first search builds the index.
const MODEL_CALL_MS = 900_000
const FIRST_BACK_OFF_MS = 500
const LONGEST_BACK_OFF_MS = 60_000
const UNAVAILABLE = 'fold-engine is not answering. `fold-engine doctor` may say why.'

const text = words => [{ type: 'text', text: words }]
const textOf = message => message.content.map(block => block.text ?? '').join('\n')

/** The child process. A call resolves to undefined if it fails, or stays silent for too long. */
class Child {
  timeoutMs = START_MS
  #calls = new Map()
  #process
  #failures = 0
  #retryAt = 0

  constructor(config, warn) {
    Object.assign(this, { config, warn })
  }

  call(method, params, { agent, signal, timeoutMs = this.timeoutMs } = {}) {
    if (!this.#process && !this.#start()) return Promise.resolve()
    return new Promise(resolve => {
      const call = { id: randomUUID(), agent, signal, timeoutMs, resolve }
      this.#calls.set(call.id, call)
      this.#watch(call)
      this.#send({ id: call.id, method, params })
    })
  }

  close() {
    this.#retryAt = Infinity
    this.#stop()
  }

  #start() {
    if (Date.now() < this.#retryAt) return false
    const [program, ...args] = this.config.command
    const env = { ...process.env, ...this.config.env }
    const child = this.#process = spawn(program, args, { env, windowsHide: true })
    const fail = why => this.#process === child && this.#fail(why)
    child.on('error', fail).on('exit', () => fail('it exited'))
    child.stdin.on('error', fail)
    createInterface(child.stderr).on('line', this.warn)
    createInterface(child.stdout).on('line', line => {
      if (this.#process === child) this.#receive(line).catch(fail)
    })
    return true
  }

  async #receive(line) {
    const message = JSON.parse(line)
    const call = this.#calls.get(message.call)
    if (!call) return
    clearTimeout(call.timer)
    if (!message.method) {
      this.#calls.delete(call.id)
      this.timeoutMs = message.timeoutMs
      this.#failures = 0
      return call.resolve(message.result ?? undefined)
    }
    const reply = await services[message.method](call, message.params)
      .then(result => ({ result }), error => ({ error: String(error) }))
    if (!this.#calls.has(call.id)) return
    this.#watch(call)
    this.#send({ id: call.id, ...reply })
  }

  #watch(call) {
    call.timer = setTimeout(() => this.#fail('it did not answer in time'), call.timeoutMs)
  }

  #send(message) {
    this.#process.stdin.write(JSON.stringify(message) + '\n')
  }

  #fail(why) {
    if (this.#failures === 0) this.warn(`the Python child failed (${why}); nothing is changed until it restarts`)
    const wait = Math.min(FIRST_BACK_OFF_MS * 2 ** this.#failures++, LONGEST_BACK_OFF_MS)
    this.#retryAt = Date.now() + wait
    this.timeoutMs = Math.max(this.timeoutMs, START_MS)
    this.#stop()
  }

  #stop() {
    this.#process?.kill('SIGKILL')
    this.#process = undefined
    for (const call of this.#calls.values()) {
      clearTimeout(call.timer)
      call.resolve()
    }
    this.#calls.clear()
  }
}

/** What the child may ask for while one of our calls is open. */
const services = {
  async events({ agent: { session } }, { from }) {
    const events = session.snapshotEvents(from, Math.min(session.seq, from + EVENTS_PER_READ))
    // A stream repeats its message at thrice the size.
    const light = event => event.data?.stream ? { ...event, data: { ...event.data, stream: [] } } : event
    return { events: events.map(light), end: session.seq }
  },

  async records({ agent: { session } }, { seqs }) {
    return seqs.map(seq => session.snapshotEvents(seq, seq + 1)[0])
  },

  // No await in here: nothing may come between the check and the last event.
  async append({ agent: { session }, signal }, { records }) {
    if (signal?.aborted || session.seq !== records[0].seq) return false
    let compaction
    try {
      for (const { type, data, surfaceOp, sourceEventSeqs } of records) {
        session.append(type, data, ...surfaceOp ? [{ surfaceOp, sourceEventSeqs }] : [])
        if (type === 'compaction/start') compaction = data
      }
    } catch (error) {
      if (compaction) session.append('compaction/end', { ...compaction, error: String(error) })
      throw error
    }
    return true
  },

  async ask({ agent: { ctx, session }, signal }, { turns, maxTokens, afterContext }) {
    const { config, tools } = session.requestHeader()
    const source = role => role === 'user' ? { kind: name } : { kind: 'model', provider: config.provider, model: config.model }
    const asked = turns.map(([role, words]) => ({ id: randomUUID(), role, content: text(words), source: source(role) }))
    const request = afterContext
      ? { tools, toolHistory: session.toolHistory(), purpose: 'compaction', messages: [...session.deriveMessages(), ...asked] }
      : { messages: asked }
    const deadline = AbortSignal.any([AbortSignal.timeout(MODEL_CALL_MS), ...signal ? [signal] : []])
    const reply = { text: '' }
    for await (const chunk of ctx.get('llm').stream({ ...config, ...request, maxTokens, sessionId: session.id, signal: deadline })) {
      if (chunk.type === 'text-delta') reply.text += chunk.text
      if (chunk.type === 'usage') reply.usage = chunk.usage
      if (chunk.type === 'finish') reply.finish = chunk.reason
    }
    return reply
  },
}

export async function apply(ctx, config) {
  const warn = message => ctx.logger.warn(`fold-engine: ${message}`)
  const child = new Child(config, warn)
  const keys = new WeakMap() // A session that is loaded again may have been edited meanwhile.
  const idleTimers = new WeakMap()
  let registered = false
  ctx.effect(() => () => child.close())

  async function tell(method, agent, params = {}, options = {}) {
    try {
      if (!registered) await register()
      const { session } = agent
      if (!keys.has(session)) keys.set(session, randomUUID())
      const about = { key: keys.get(session), header: session.header }
      return await child.call(method, { ...about, ...params }, { agent, ...options })
    } catch (error) {
      warn(error)
    }
  }

  async function register() {
    const offer = await child.call('hello', { protocol: PROTOCOL })
    if (!offer || registered) return
    registered = true
    const slowly = signal => ({ signal, timeoutMs: SLOW_CALL_MS })
    for (const tool of offer.tools) {
      ctx.tools.register({
        ...tool,
        output: { schema: { type: 'string' }, render: (_, words) => text(words) },
        async execute(args, { agent, signal }) {
          await ctx.sessions.flush(agent.session)
          return await tell('tool', agent, { name: tool.name, args }, slowly(signal)) ?? UNAVAILABLE
        },
      })
    }
    ctx.inject(['commands'], ({ commands }) => {
      for (const command of offer.commands) {
        const handler = async ({ agent, rawInput, signal }) => {
          const receipt = await tell('command', agent, { name: command.name, input: rawInput }, slowly(signal))
          if (agent.status === 'idle') void whenIdle(agent)
          return receipt ?? { kind: 'error', text: UNAVAILABLE }
        }
        try {
          commands.register({ ...command, handler })
        } catch (error) {
          warn(`/${command.name} is taken by another plugin (${error})`)
        }
      }
    })
  }

  async function whenIdle(agent) {
    const due = await tell('idle', agent)
    clearTimeout(idleTimers.get(agent))
    if (!due) return
    idleTimers.set(agent, setTimeout(async () => {
      try {
        // A prompt that arrives during maintenance waits, and is answered after it.
        await agent.runMaintenance(async signal => {
          await tell('handoff', agent, {}, { signal })
          await ctx.sessions.flush(agent.session)
        })
      } catch {
        // The agent is busy again. Its next idle moment will do.
      }
    }, due.delayMs).unref())
  }

  // First in line, so that we act before the host's compaction, and again if that did run.
  ctx.on('agent/pre-step', async ({ agent, step, messages, signal }, next) => {
    const prompts = messages.filter(message => message.source?.kind === 'user').map(textOf)
    const added = await tell('step', agent, { prompts, first: step === 1 }, { signal }) ?? []
    const generation = agent.session.surface.contentGeneration
    const decision = await next()
    if (agent.session.surface.contentGeneration !== generation) await tell('cold', agent, {}, { signal })
    if (decision.kind !== 'enter' || !decision.messages.length || !added.length) return decision
    const ours = added.map(({ kind, words }) => ({ id: randomUUID(), role: 'user', content: text(words), source: { kind } }))
    return { ...decision, messages: [...decision.messages, ...ours] }
  }, { prepend: true })

  ctx.on('agent/request-error', async ({ agent, failure, signal }, next) => {
    const folded = failure.code === 'CONTEXT_WINDOW_EXCEEDED' && await tell('overflow', agent, {}, { signal })
    return folded ? { kind: 'retry' } : next()
  }, { prepend: true })

  ctx.on('agent/turn-stopping', async ({ agent, turn, signal }) => {
    const mode = await tell('extraction_mode', agent)
    if (mode === 'inline') await tell('extract', agent, { turn }, { signal })
    if (mode === 'background') void tell('extract', agent, { turn })
  })

  ctx.on('agent/status', ({ agent, status }) => {
    clearTimeout(idleTimers.get(agent))
    if (status === 'idle') void whenIdle(agent)
  })

  await register().catch(warn)
}
