// Elements are only ever built from nodes, so text from a log cannot become markup.
import { t } from './language.js'

/** h('a.faint', {href}, 'text'). The properties are optional, and empty children are skipped. */
export function h(spec, ...rest) {
  const [tag, ...classes] = spec.split('.')
  const element = document.createElement(tag || 'div')
  const properties = rest[0]?.constructor === Object ? rest.shift() : {}
  element.classList.add(...classes)
  element.append(...present(rest))
  return Object.assign(element, properties)
}

/** Replaces the children. An item with a `key` keeps the focus. */
export function fill(parent, ...children) {
  const hadFocus = parent.contains(document.activeElement)
  const focused = hadFocus && document.activeElement.closest('details, a, button')?.key
  parent.replaceChildren(...present(children))
  const target = focused && [...parent.querySelectorAll('details, a, button')].find(item => item.key === focused)
  if (target) (target.querySelector('summary') ?? target).focus({ preventScroll: true })
  else if (hadFocus) Object.assign(parent, { tabIndex: -1 }).focus({ preventScroll: true })
  return parent
}

/** Shows what `load` gives. If it is called again meanwhile, the later call wins. */
export async function fillLater(parent, load, show = fill) {
  const mine = parent.loading = {}
  if (!parent.firstChild) fill(parent, note(t('Loading…')))
  const retry = error => button(t('Try again'), () => fillLater(parent, load, show), isPassing(error) ? '.retry' : '')
  const content = await load().catch(error => [failure(error), retry(error)])
  if (parent.loading === mine) show(parent, content)
}

/** As fillLater, for a request that changes something: it is never sent again unasked. */
export async function report(parent, change) {
  fill(parent, note(t('Working…')))
  fill(parent, await change().catch(failure))
}

const isPassing = error => !error.status || error.status === 401 || error.status >= 500

export const note = words => h('p.faint', words)
export const failure = error => h('p.error', { role: 'alert' }, error.message)
export const card = (title, ...content) => h('section.card', title && h('h2', title), content)
export const button = (label, onclick, style = '') => h(`button${style}`, { type: 'button', key: label, onclick }, label)
export const badge = (label, style) => h(`span.badge.${style}`, label)

export function table(headings, rows, style = '') {
  const head = h('tr', headings.map(heading => h('th', { scope: 'col' }, heading)))
  return h('.scroll', h(`table${style}`, head, rows.map(cells => h('tr', cells.map((cell, index) => labelledCell(headings[index], cell))))))
}

function labelledCell(heading, content) {
  const cell = h('td', content)
  cell.dataset.label = heading
  return cell
}

export function form(onsubmit, ...content) {
  return h('form.row', { onsubmit: event => (event.preventDefault(), onsubmit()) }, content)
}

export function choice(label, options, value) {
  return h('select', { ariaLabel: label, value }, options.map(([value, words]) => h('option', { value }, words)))
}

/** A line that opens, and loads its content the first time. */
export function expandable(key, summary, load, show) {
  const content = h('', { version: 1 })
  return h('details.item', { key, ontoggle: ({ target }) => target.open && !content.firstChild && fillLater(content, load, show) }, h('summary', summary), content)
}

const present = children => children.flat(Infinity).filter(child => child || child === 0)
