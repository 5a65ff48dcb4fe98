import { api, sessionPath } from '../api.js'
import { colour, draw, plain } from '../chart.js'
import { button, card, failure, fill, h, note } from '../dom.js'
import { count, t, when } from '../language.js'
import { paced } from '../live.js'
import { PARTS, sum, withGap } from '../messages.js'
import { patch } from '../patch.js'
import { CHANGES } from './events.js'
import { causeOf } from './misses.js'
import { sessionLink } from './sessions.js'

const MANY = 120
const MARKS = { compaction: ['diamond', 'summary'], prune: ['triangle-down', 'tool'], injection: ['circle', 'injected'], 'model-switch': ['star', 'assistant'] }

export function historyCard(id, onRequests) {
  let timeline, chosen, bars = [], misses = new Map(), priced
  let byTurn = false, isLoading = false, drawn
  let older = null // Requests and events from before the timeline's cap, once asked for.
  const [tools, status, chart] = [h('.row'), h(''), h('.chart')]
  const open = bar => location[chosen == null ? 'assign' : 'replace'](sessionLink(id, 'context', chosen = bar.seq))
  const slider = h('input', { type: 'range', min: 0, style: 'width: 100%', ariaLabel: t('Request'), oninput: () => open(bars[slider.value]) })

  async function loadOlder() {
    const known = merged()
    const { views } = await api(`${sessionPath(id)}?at=${known.requests[0].seq - 1}`)
    older = { requests: union(views.timeline.requests, known.requests), events: union(views.timeline.events, known.events) }
    redraw()
  }

  async function reachChosen() {
    isLoading = true
    try {
      while (chosen != null && chosen <= merged().requests[0].seq && merged().requests.length < timeline.totals.requests) {
        const known = merged().requests.length
        await loadOlder()
        if (merged().requests.length === known) break
      }
    } finally {
      isLoading = false
    }
  }

  const loadMisses = paced(async () => {
    const found = await api(`${sessionPath(id)}/misses`).catch(() => ({ misses: [] }))
    misses = new Map(found.misses.map(miss => [miss.seq, miss]))
    redraw()
  }, 500)

  function merged() {
    if (!older) return timeline
    return older = { requests: union(older.requests, timeline.requests), events: union(older.events, timeline.events) }
  }

  async function redraw() {
    if (!timeline) return
    const { requests, events } = merged()
    onRequests(requests, misses)
    const grouping = (label, value) => Object.assign(button(label, () => (byTurn = value, redraw())), { ariaPressed: byTurn === value })
    const more = button(t('Load older turns'), () => loadOlder().catch(error => fill(status, failure(error))))
    patch(tools, h('h2.grow', t('History')), requests.length < timeline.totals.requests && more, grouping(t('By step'), false), grouping(t('By turn'), true))
    bars = byTurn ? requests.filter((request, index) => request.turn !== requests[index + 1]?.turn) : requests
    chart.hidden = slider.hidden = !bars.length
    fill(status, !bars.length && note(t('No request has been made yet.')))
    if (!bars.length) return
    if (!isLoading) reachChosen().catch(error => fill(status, failure(error)))
    const own = requests.find(request => request.seq === chosen)
    const index = own ? bars.findIndex(bar => bar.seq >= chosen) : -1
    Object.assign(slider, { max: bars.length - 1, value: index < 0 ? bars.length - 1 : index })
    if (drawn === (drawn = [bars.length, bars.at(-1).seq, events.at(-1)?.seq, index, byTurn, misses.size].join())) return
    await draw(chart, traces(bars, events, misses), layout(bars, index, byTurn))
    chart.removeAllListeners('plotly_click')
    chart.on('plotly_click', ({ points }) => open(bars[points[0].x]))
  }

  return {
    element: card(null, tools, status, chart, slider),
    update(latest, currency) {
      timeline = latest
      if (priced !== (priced = [latest.totals.requests, currency].join())) loadMisses()
      redraw()
    },
    choose: seq => (chosen = seq, redraw()),
  }
}

const union = (first, second) => [...new Map([...first, ...second].map(item => [item.seq, item])).values()]

function traces(bars, events, misses) {
  const x = bars.map((_, index) => index)
  const shown = events.filter(event => event.after && event.after.turn >= bars[0].turn)
  const changes = Map.groupBy(shown, event => bars.findIndex(bar => bar.seq > event.seq))
  const missed = Map.groupBy([...misses.values()].filter(miss => miss.time >= bars[0].time), miss => bars.findIndex(bar => bar.seq >= miss.seq))
  const parts = bars.map(bar => withGap(bar.composition, bar.prompt_tokens))
  // Thousands of bars would each be an element.
  const shape = part => bars.length > MANY
    ? { stackgroup: 'parts', mode: 'none', line: { shape: 'hvh' }, fillcolor: colour(part) }
    : { type: 'bar', marker: { color: colour(part), line: { width: 0 } } }
  const stacks = Object.keys(PARTS).map(part => ({ ...shape(part), x, y: parts.map(one => one[part] ?? 0), hoverinfo: 'skip', showlegend: false }))
  const provider = {
    x, y: bars.map(bar => bar.prompt_tokens), name: t('Provider count'), mode: 'lines', hoverinfo: 'skip',
    line: { color: colour('ink'), width: 1, shape: 'hvh' }, opacity: 0.55,
  }
  const tips = {
    x, y: bars.map(bar => bar.total), mode: bars.length > MANY ? 'lines' : 'markers', opacity: 0, showlegend: false, hoverinfo: 'text',
    hovertext: bars.map((bar, index) => tip(bar, changes.get(index) ?? [], missed.get(index) ?? [])),
  }
  const top = bars.reduce((highest, bar) => Math.max(highest, bar.total, bar.prompt_tokens), 0)
  const marks = Object.entries(MARKS).map(([kind, [symbol, part]], row) => {
    const at = x.filter(index => changes.get(index)?.some(event => event.kind === kind))
    const marker = { symbol, color: colour(part), size: kind === 'injection' ? 6 : 9 }
    return { x: at, y: at.map(() => top * (1.14 - 0.035 * row)), name: CHANGES[kind], mode: 'markers', marker, hoverinfo: 'skip' }
  })
  const at = x.filter(index => missed.has(index))
  const crosses = { x: at, y: at.map(index => bars[index].prompt_tokens ?? bars[index].total), name: t('Cache miss'), mode: 'markers', marker: { symbol: 'x', color: colour('bad'), size: 9 }, hoverinfo: 'skip' }
  return [...stacks, provider, tips, ...marks, crosses]
}

function tip(bar, changes, misses) {
  const effects = [...Map.groupBy(changes, change => change.kind)].map(([kind, same]) => {
    const net = sum(same.map(change => change.added - change.freed))
    return `${CHANGES[kind]} ×${same.length}: ${net ? (net > 0 ? '+' : '') + count(net) : same[0].detail ?? 0}`
  })
  return [
    `${t('Turn {0}, step {1}', bar.turn, bar.step)} · ${when(bar.time)}`,
    bar.model,
    t('Estimate {0}, provider {1}', count(bar.total), count(bar.prompt_tokens)),
    ...effects,
    ...misses.slice(0, 3).map(miss => t('Cache miss: {0}.', causeOf(miss))),
  ].map(plain).join('<br>')
}

function layout(bars, chosenIndex, byTurn) {
  // Turns differ in length, so labels are spaced by distance, not by count.
  const tickvals = []
  bars.forEach((bar, index) => {
    const hasRoom = !tickvals.length || index - tickvals.at(-1) >= bars.length / 10
    if (hasRoom && bar.turn !== bars[index - 1]?.turn) tickvals.push(index)
  })
  const cursor = { type: 'line', x0: chosenIndex, x1: chosenIndex, yref: 'paper', y0: 0, y1: 1, line: { color: colour('accent'), width: 2 } }
  return {
    barmode: 'stack',
    bargap: 0.15,
    hovermode: 'x',
    showlegend: true,
    legend: { orientation: 'h', x: 0, y: 1, yanchor: 'bottom' },
    uirevision: `${byTurn} ${bars[0].seq}`,
    shapes: chosenIndex < 0 ? [] : [cursor],
    xaxis: { title: { text: t('Turns') }, tickvals, ticktext: tickvals.map(index => bars[index].turn), zeroline: false },
  }
}
