// The transcript, a page at a time. An address with a seq opens at that place.
import { filters, keepFilters, queryOf } from '../address.js'
import { api, sessionPath } from '../api.js'
import { badge, button, card, expandable, fill, fillLater, form, h, note, report } from '../dom.js'
import { checkbox, download, oneOf } from '../fields.js'
import { t, when } from '../language.js'
import { paced } from '../live.js'
import { line, messageText } from '../messages.js'
import { refill } from '../steady.js'
import { sessionLink } from './sessions.js'

/**
 * @typedef {object} Entry
 * @property {number} seq
 * @property {number} time
 * @property {number} turn
 * @property {string} kind
 * @property {string} title
 * @property {string} text
 * @property {{ title: string, text: string }[]} asides
 * @property {boolean} error
 * @property {?number} duration_ms
 */

const REST_MS = 500

/** @param {string} id */
export function conversationTab(id) {
  const entries = card(null)
  const tool = h('input', {
    type: 'search',
    placeholder: t('Tool name'),
    ariaLabel: t('Tool name'),
    value: filters().get('tool') ?? '',
  })
  const errors = checkbox(t('Only failures'), filters().get('errors'))
  /** @type {{ page?: ?number, at?: ?number }} */
  let place = {}
  let isFollowing = false

  async function load() {
    const query = queryOf({ ...place, tool: tool.value, errors: errors.input.checked })
    const page = await api(`${sessionPath(id)}/transcript?${query}`)
    isFollowing = page.is_last
    if (!page.entries.length) return note(t('Nothing matches.'))
    const items = page.entries.flatMap(
      (/** @type {Entry} */ entry, /** @type {number} */ index) => {
        const item = entryItem(id, entry, page.clipped.includes(entry.seq))
        item.classList.toggle('marked', index === page.marked)
        const opensTurn = entry.turn !== page.entries[index - 1]?.turn || index === page.marked
        return [
          opensTurn && h('h3', t('Turn {0}', entry.turn), ' ', h('span.faint', when(entry.time))),
          item,
        ]
      },
    )
    return [pager(page), items, pager(page)]
  }

  /** @param {{ number: number, is_last: boolean }} page */
  function pager({ number, is_last }) {
    /** @type {[string, ?number, boolean][]} */
    const moves = [
      [t('First'), 1, number === 1],
      [t('Earlier'), number - 1, number === 1],
      [t('Later'), number + 1, is_last],
      [t('Latest'), null, is_last],
    ]
    const buttons = moves.map(([label, to, disabled]) =>
      Object.assign(
        button(label, () => turnTo(to)),
        { disabled },
      ),
    )
    return !(number === 1 && is_last) && h('p.row', buttons, h('span.faint', t('Page {0}', number)))
  }

  /** @param {?number} page */
  async function turnTo(page) {
    place = { page }
    keepFilters(
      { page, tool: tool.value, errors: errors.input.checked },
      sessionLink(id, 'conversation'),
    )
    await fillLater(entries, load)
    if (entries.getBoundingClientRect().top < 0) entries.scrollIntoView()
  }

  /**
   * @param {HTMLElement} parent
   * @param {unknown} content
   */
  function showMarked(parent, content) {
    const marked = fill(parent, content).querySelector('.marked')
    if (!marked) return
    Object.assign(marked, { open: true, tabIndex: -1 })
    marked.focus({ preventScroll: true })
    marked.scrollIntoView({ block: 'center' })
  }

  const follow = paced(() => fillLater(entries, load, refill), REST_MS)
  errors.input.onchange = () => turnTo(null)
  let isStarted = false
  /** @param {?number} at */
  const open = at => {
    place = at === null ? { page: Number(filters().get('page')) } : { at }
    if (isStarted) fillLater(entries, load, showMarked)
  }
  return {
    element: h(
      '',
      form(() => turnTo(null), tool, errors.element, h('button', t('Filter'))),
      entries,
      downloadCard(id),
    ),
    readsPastDamage: true,
    choose: open,
    update() {
      if (isStarted) return isFollowing && !place.at && follow()
      isStarted = true
      return fillLater(entries, load, showMarked)
    },
  }
}

/**
 * @param {string} id
 * @param {Entry} entry
 * @param {boolean} isClipped
 */
function entryItem(
  id,
  { seq, kind, title, text, asides, error, duration_ms: duration },
  isClipped,
) {
  if (kind === 'prompt' || kind === 'answer') {
    const words = h('', h('.prose', text))
    if (isClipped)
      words.append(button(t('Show all of it'), () => fillLater(words, () => messageText(id, seq))))
    const request =
      kind === 'answer' && h('a', { href: sessionLink(id, 'context', seq) }, t('Its request'))
    return h(`.said.${kind}`, h('.row', h('span.grow.faint', `#${seq} ${title}`), request), words)
  }
  const isMessage =
    kind === 'tool' ? duration !== null : ['cut', 'system', 'injection'].includes(kind) && text
  const seconds = duration !== null && t('{0} s', (duration / 1000).toFixed(2))
  const summary = line(
    seq,
    null,
    h('span.ink', title),
    seconds,
    error && badge(t('error'), 'error'),
  )
  return expandable(`entry ${seq} ${kind}`, summary, async () => [
    asides.map(aside => [h('.faint', aside.title), h('pre', { tabIndex: 0 }, aside.text)]),
    isMessage || isClipped ? await messageText(id, seq) : text && h('pre', { tabIndex: 0 }, text),
  ])
}

/** @param {string} id */
function downloadCard(id) {
  const format = oneOf(t('Format'), { html: 'HTML', md: 'Markdown' }, null)
  const redact = checkbox(t('Mask keys, tokens and my home folder'), true)
  const result = h('', { role: 'status' })
  const save = () =>
    report(result, async () => {
      const query = queryOf({ format: format.value, redact: redact.input.checked ? 'yes' : 'no' })
      const { text, secrets } = await api(`${sessionPath(id)}/document?${query}`)
      download(`${id}.${format.value}`, text)
      if (redact.input.checked)
        return note(
          t('Secrets masked: {0}. Some can be missed, so read it before you share it.', secrets),
        )
      return h('p.warning', t('Nothing is masked in this file.'))
    })
  return card(
    t('Save the whole conversation'),
    form(save, format, redact.element, h('button', t('Download'))),
    result,
  )
}
