// The context tab: what it holds now, how it grew, and any one request.
import { card, h, note } from '../dom.js'
import { count, percent, price, t } from '../language.js'
import { compositionBar, nodeItem } from '../messages.js'
import { patch } from '../patch.js'
import { adviceCard } from './advice.js'
import { historyCard } from './history.js'
import { requestCard } from './request.js'
import { schemasCard } from './schemas.js'

const LARGEST = 8

export function contextTab(id) {
  const [now, largest] = [card(), card()]
  const request = requestCard(id)
  const history = historyCard(id, request.update)
  const schemas = schemasCard(id)
  const advice = adviceCard(id)
  const side = h('', largest, advice.element, schemas.element)
  return {
    element: h('', now, h('.columns.context', history.element, h('', request.element, side))),
    time: request.time,
    choose(seq) {
      side.hidden = seq != null
      history.choose(seq)
      request.choose(seq)
    },
    update({ views: { surface, timeline, usage }, summary, currency }) {
      const figures = [
        [t('Tokens'), count(surface.gauge)],
        [surface.window ? t('Of {0}', count(surface.window)) : t('Window unknown'), percent(surface.gauge_fill)],
        [t('Cache hits'), percent(usage.cache_hit_rate)],
        [t('Cost'), price(summary.cost)],
        [t('Turns'), count(timeline.totals.turns)],
        [t('Steps'), count(timeline.totals.requests)],
        [t('Tool calls'), count(timeline.totals.tool_calls)],
        [t('Images'), count(timeline.totals.images)],
      ]
      patch(now,
        h('h2', t('Now'), ' ', h('span.faint', surface.model)),
        h('dl.figures', figures.map(([label, value]) => h('', h('dt', label), h('dd', value)))),
        compositionBar(surface.composition, surface.window, surface.gauge),
        surface.gauge < surface.total && note(t('The total starts from the provider’s last count. The parts are estimates, and add up to {0}.', count(surface.total))))
      const nodes = surface.nodes.toSorted((a, b) => b.tokens - a.tokens).slice(0, LARGEST)
      patch(largest, h('h2', t('Largest items')), nodes.length ? nodes.map(node => nodeItem(id, node)) : note(t('The context is empty.')))
      schemas.update(surface)
      advice.update()
      history.update(timeline, currency)
    },
  }
}
