// The context tab: what it holds now, how it grew, and any one request.
import { card, h, note } from '../dom.js'
import { count, percent, price, t } from '../language.js'
import { compositionBar, nodeItem } from '../messages.js'
import { refill } from '../steady.js'
import { historyCard } from './history.js'
import { requestCard } from './request.js'

const LARGEST = 8

export function contextTab(id) {
  const [now, largest] = [card(), card()]
  const history = historyCard(id)
  const request = requestCard(id)
  return {
    element: h('', now, history.element, request.element, largest),
    choose(seq) {
      largest.hidden = seq != null
      history.choose(seq)
      request.choose(seq)
    },
    update({ views: { surface, timeline, usage }, summary }) {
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
      refill(now,
        h('h2', t('Now'), ' ', h('span.faint', surface.model)),
        h('dl.figures', figures.map(([label, value]) => h('', h('dt', label), h('dd', value)))),
        compositionBar(surface.composition, surface.window, surface.gauge),
        surface.gauge !== surface.total && note(t('The total starts from the provider’s last count. The parts are estimates, and add up to {0}.', count(surface.total))))
      const nodes = surface.nodes.toSorted((a, b) => b.tokens - a.tokens).slice(0, LARGEST)
      refill(largest, h('h2', t('Largest items')), nodes.length ? nodes.map(node => nodeItem(id, node)) : note(t('The context is empty.')))
      history.update(timeline)
    },
  }
}
