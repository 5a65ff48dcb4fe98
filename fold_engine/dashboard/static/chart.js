// plotly.js, loaded on first use. It reads markup in labels, so log text goes through `plain`.
const RETRY_MS = 2000
let loading

export const plain = text => String(text ?? '').replace(/&/g, '&amp;').replace(/</g, '&lt;').replace(/>/g, '&gt;')
export const colour = name => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`)

export async function draw(element, traces, { xaxis, yaxis, ...layout }) {
  await (loading ??= new Promise(onload => {
    const onerror = ({ target }) => (target.remove(), setTimeout(load, RETRY_MS))
    const load = () => document.head.append(Object.assign(document.createElement('script'), { src: 'static/plotly.js', onload, onerror }))
    load()
  }))
  const axis = { gridcolor: colour('line'), zerolinecolor: colour('line'), automargin: true }
  await Plotly.react(element, traces, {
    paper_bgcolor: 'transparent',
    plot_bgcolor: 'transparent',
    font: { color: colour('faint'), family: 'system-ui, sans-serif' },
    hoverlabel: { bgcolor: colour('card'), bordercolor: colour('line'), font: { color: colour('ink') }, align: 'left' },
    margin: { l: 10, r: 10, t: 10, b: 10 },
    xaxis: { ...axis, showgrid: false, ...xaxis },
    yaxis: { ...axis, fixedrange: true, rangemode: 'tozero', ...yaxis },
    ...layout,
  }, { displayModeBar: false, responsive: true })
}

export function discardCharts(parent) {
  for (const element of parent.querySelectorAll('.js-plotly-plot')) Plotly.purge(element)
}
