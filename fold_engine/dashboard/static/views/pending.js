// What is under way or waiting for a session, shown above every tab.
import { api, sessionPath } from '../api.js'
import { button, failure, h } from '../dom.js'
import { t } from '../language.js'
import { paced } from '../live.js'
import { patch } from '../patch.js'
import { actionButtons, nameOf } from './actions.js'

/** @typedef {{ state: string, phase: string, started_at: number, ended_at: ?number }} Progress */
/** @typedef {import('./actions.js').Request} Request */

const POLL_MS = 1000 // Other processes write all this, and the server does not watch their files.
const RECENT_MS = 600_000
/** @type {Record<string, string>} */
const STYLES = { running: 'warning', done: 'good', failed: 'error', cancelled: 'faint' }

/**
 * @param {string} id
 * @param {AbortSignal} signal
 * @param {(status: object) => void} [onStatus]
 */
export function pendingStrip(id, signal, onStatus) {
  const [list, retry] = [h('', { role: 'status' }), actionButtons(id, [{ action: 'compact' }])]
  const element = h('.card', { hidden: true }, list, retry)
  let isActive = false

  /** @param {any} status */
  function show(status) {
    onStatus?.(status)
    const { queued, lapsed, handoff, memories, unattended, warnings } = status
    const lines = [
      ...warnings.map((/** @type {string} */ words) => h('p.warning', words)),
      ...queued.map(queuedLine),
      ...lapsed.map(lapsedLine),
      queued.length > 0 && unattended && h('p.error', t('This will not happen.'), ' ', unattended),
      isNews(handoff) && workLine('handoff', handoff, handoffWords(handoff)),
      isNews(memories) && workLine('memories', memories, h('a', { href: '#/memory' }, t('Memory'))),
    ].filter(Boolean)
    retry.hidden = handoff?.state !== 'failed'
    element.hidden = !lines.length
    patch(list, lines)
  }

  /**
   * @param {string} label
   * @param {string} route
   * @param {object} body
   */
  const poster = (label, route, body) =>
    button(label, () => api(`${sessionPath(id)}/${route}`, body).then(show, fail))

  /** @param {Request} request */
  function queuedLine(request) {
    const isAtRest = ['compact', 'remember'].includes(request.action)
    const time = isAtRest
      ? t('It starts as soon as DSH is idle.')
      : t('It runs just before the next request to the model.')
    return h(
      'p.row',
      t('Queued: {0}', nameOf(request)),
      h('span.faint', time),
      poster(t('Cancel it'), 'cancel', request),
    )
  }

  /** @param {Request} request */
  const lapsedLine = request =>
    h(
      'p.row.error',
      t('Lapsed, and not done: {0}', nameOf(request)),
      poster(t('Dismiss'), 'cancel', request),
    )

  /**
   * @param {string} work
   * @param {Progress} progress
   * @param {unknown} words
   */
  const workLine = (work, { state, phase }, words) =>
    h(
      `p.row.${STYLES[state]}`,
      { key: work },
      h('span', words, ' ', phase),
      poster(state === 'running' ? t('Cancel it') : t('Dismiss'), 'dismiss', { work }),
    )

  /** @param {Error & { status?: number }} error */
  function fail(error) {
    if (error.status !== 400) return // The page says so elsewhere if the log or the server is gone.
    element.hidden = false
    patch(list, failure(error))
  }

  const poll = paced(async () => isActive && api(`${sessionPath(id)}/controls`).then(show, fail))
  const timer = setInterval(() => document.hidden || !element.isConnected || poll(), POLL_MS)
  signal.addEventListener('abort', () => clearInterval(timer))
  return {
    element,
    /** @param {boolean} canBeChanged */
    update(canBeChanged) {
      isActive = canBeChanged
      if (isActive) poll()
      else element.hidden = true
    },
  }
}

/**
 * A failure stays until it is dismissed.
 * @param {?Progress} progress
 */
const isNews = progress =>
  progress &&
  (progress.state === 'failed' || Date.now() - (progress.ended_at ?? Date.now()) < RECENT_MS)

/** @param {Progress} handoff */
function handoffWords({ state, started_at, ended_at }) {
  const seconds = Math.max(0, Math.round(((ended_at ?? Date.now()) - started_at) / 1000))
  if (state === 'running') return t('Compacting, {0} s.', seconds)
  if (state === 'done') return t('Compacted in {0} s.', seconds)
  return state === 'failed' && t('The compaction failed.')
}
