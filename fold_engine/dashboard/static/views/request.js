// Exactly what one request held.
import { api, sessionPath } from '../api.js'
import { badge, card, expandable, fillLater, h, note } from '../dom.js'
import { count, t, when } from '../language.js'
import { PARTS, compositionBar, dot, line, nodeItem, sum } from '../messages.js'
import { sessionLink } from './sessions.js'

const HEADER_CHANGES = { model: t('The model changed.'), 'system prompt or tools': t('The system prompt or the tools changed.') }

export function requestCard(id) {
  const element = card()
  return {
    element,
    choose(seq) {
      element.hidden = seq == null
      if (seq != null) fillLater(element, async () => contents(id, seq, await api(`${sessionPath(id)}/context?at=${seq - 1}`))).then(() => reveal(element))
    },
  }
}

function reveal(element) {
  const isOutOfSight = element.getBoundingClientRect().top > innerHeight - 120
  if (isOutOfSight && document.activeElement?.type !== 'range') scrollBy(0, element.getBoundingClientRect().top - innerHeight * .55)
}

function contents(id, seq, { request, composition, window, system, tools, nodes, diff }) {
  const place = h('a', { href: sessionLink(id, 'conversation', seq) }, t('Show in the conversation'))
  const close = h('a', { href: sessionLink(id, 'context') }, t('Close'))
  if (!request) return h('.row', h('span.grow', t('#{0} is not a request.', seq)), place, close)
  const entered = new Set(diff.entered.map(node => node.seq))
  const tokens = some => count(sum(some.map(node => node.tokens)))
  const text = words => async () => h('pre', { tabIndex: 0 }, words)
  const toolItem = ({ tokens, schema }) =>
    expandable(null, line(null, schema.name, schema.description, count(tokens)), text(JSON.stringify(schema, null, 2)))
  return [
    h('.row', h('h2.grow', t('Request #{0}: {1} estimated tokens', seq, count(diff.tokens_after))), place, close),
    note([t('Turn {0}, step {1}', request.turn, request.step), when(request.time), request.model, `${t('Provider count')} ${count(request.prompt_tokens)}`].join(' · ')),
    compositionBar(composition, window),
    note([t('Since the request before, {0} tokens entered and {1} left.', tokens(diff.entered), tokens(diff.left)), ...diff.header.map(name => HEADER_CHANGES[name])].join(' ')),
    diff.left.length > 0 && expandable(null, line(null, t('What left'), '', tokens(diff.left)), async () => diff.left.map(node => nodeItem(id, node))),
    system && expandable(null, line(null, [dot('system'), PARTS.system], system.slice(0, 200), count(composition.system)), text(system)),
    tools.length > 0 && expandable(null,
      line(null, [dot('schemas'), PARTS.schemas], tools.map(tool => tool.schema.name).join(', '), count(composition.schemas)),
      async () => tools.map(toolItem)),
    nodes.map(node => nodeItem(id, node, entered.has(node.seq) && badge(t('new'), 'good'))),
  ]
}
