import { api, sessionPath } from '../api.js'
import { colour, discardCharts, draw } from '../chart.js'
import { card, choice, fill, fillLater, form, h, note, table } from '../dom.js'
import { count, dollars, percent, t } from '../language.js'

const COLOURS = { host: 'system', threshold: 'summary', payback: 'human', arrival: 'tool', handoff: 'assistant', current: 'injected' }
const AT_FIRST = ['host', 'threshold', 'payback']

export function simulationTab(id) {
  const results = h('')
  const windowSize = h('input', { type: 'number', min: 1, placeholder: t('As logged') })
  const model = choice(t('Model'), [['', t('As logged')]], '')

  async function simulate() {
    const query = new URLSearchParams(Object.entries({ window: windowSize.value, model: model.value }).filter(([, value]) => value))
    let policies = []
    const [context, cost] = [h('.chart'), h('.chart')]
    discardCharts(results)
    await fillLater(fill(results), async () => {
      const simulation = await api(`${sessionPath(id)}/simulation?${query}`)
      if (model.length === 1) model.append(...simulation.models.map(name => h('option', name)))
      policies = simulation.policies
      return [summary(simulation), card(t('Context'), context), card(t('Cost so far'), cost)]
    })
    if (context.isConnected) await Promise.all([plot(context, policies, 1), plot(cost, policies, 2, { tickprefix: '$' })])
  }

  let started = false
  return {
    element: h('', form(simulate, h('label', t('Window'), ' ', windowSize), h('label', t('Model'), ' ', model), h('button.primary', t('Simulate'))), results),
    update: () => started ||= simulate(),
  }
}

function summary({ policies, calibration, notes }) {
  const headings = [t('Policy'), t('Cost'), t('Against the host'), t('Prompt tokens'), t('Cache hits'), t('Peak'), t('Compactions'), t('Folds'), t('Read back')]
  const row = p => [
    [p.name, h('.faint', t(p.about))], dollars(p.usd), p.relative?.toFixed(2) ?? '–', count(p.prompt_tokens),
    percent(p.cache_hit_rate), count(p.peak_tokens), count(p.compactions), count(p.folds), percent(p.read_back_share),
  ]
  return card(null,
    table(headings, policies.map(row)),
    note([
      t('Read back is the share of folded results that can be fetched before the saving is gone.'),
      t('Against the recorded usage, this cost model is off by {0}.', percent(calibration.usd_error)),
      ...notes.map(words => t(words)),
    ].join(' ')))
}

function plot(element, policies, column, yaxis) {
  const traces = policies.map(({ name, series }) => ({
    name, mode: 'lines', x: series.map(point => point[0]), y: series.map(point => point[column]),
    line: { color: colour(COLOURS[name.split(/[+-]/)[0]] ?? 'faint'), dash: /[+-]/.test(name) ? 'dot' : 'solid', width: 1.6 },
    visible: AT_FIRST.includes(name) || 'legendonly',
  }))
  return draw(element, traces, { yaxis, xaxis: { title: { text: t('Request') } }, hovermode: 'x unified', legend: { orientation: 'h', y: 1, yanchor: 'bottom' } })
}
