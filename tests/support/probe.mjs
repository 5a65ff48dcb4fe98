// Lets a test run slash commands and read our warnings, neither of which the SDK offers.
import { writeFileSync } from 'node:fs'
import { createServer } from 'node:http'
import { json } from 'node:stream/consumers'

export const inject = ['commands']

export function apply(ctx, { portFile }) {
  const agents = new Map()
  const warnings = []
  ctx.on('agent/created', ({ agent }) => void agents.set(agent.session.id, agent))
  ctx.logger.exporter({ levels: { default: 3 }, export: ({ args }) => warnings.push(String(args[0])) })
  const server = createServer(async (request, response) => {
    const { session, line, type, data } = await json(request)
    if (type) agents.get(session).session.append(type, data)
    const answer = line
      ? (await ctx.commands.execute(agents.get(session), line, [], new AbortController().signal)).result
      : warnings.filter(warning => warning.startsWith('fold-engine'))
    response.end(JSON.stringify(answer))
  })
  server.listen(0, '127.0.0.1', () => writeFileSync(portFile, String(server.address().port)))
  ctx.effect(() => () => server.close())
}
