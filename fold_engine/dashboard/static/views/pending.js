// What is under way or waiting for a session, shown above every tab.
import { api, sessionPath } from '../api.js'
import { button, failure, h } from '../dom.js'
import { t } from '../language.js'
import { paced } from '../live.js'
import { patch } from '../patch.js'
import { actionButtons, nameOf } from './actions.js'

/** @typedef {{ state: string, phase: string, started_at: number, ended_at: ?number }} Handoff */

const POLL_MS = 1000 // Other processes write all this, and the server does not watch their files.
const RECENT_MS = 600_000

/**
 * @param {string} id
 * @param {AbortSignal} signal
 * @param {(status: object) => void} [onStatus]
 */
export function pendingStrip(id, signal, onStatus) {
  const [list, retry] = [h('', { role: 'status' }), actionButtons(id, [{ action: 'compact' }])]
  const element = h('.card', { hidden: true }, list, retry)
  let [shown, isActive] = ['', false]

  /** @param {any} status */
  function show(status) {
    onStatus?.(status)
    const { queued, handoff, unattended, warnings = [] } = status
    const isRecent = handoff && Date.now() - (handoff.ended_at ?? Date.now()) < RECENT_MS
    const lines = [
      ...warnings.map((/** @type {string} */ words) => h('p.warning', words)),
      ...queued.map(queuedLine),
      queued.length > 0 && unattended && h('p.error', t('This will not happen.'), ' ', unattended),
      isRecent && handoffLine(handoff),
    ].filter(Boolean)
    retry.hidden = !(isRecent && handoff.state === 'failed')
    element.hidden = !lines.length
    const words = lines.map(line => line.textContent).join()
    if (words !== shown) patch(list, lines)
    shown = words
  }

  /** @param {import('./actions.js').Request} request */
  function queuedLine(request) {
    const cancel = () => api(`${sessionPath(id)}/cancel`, request).then(show, fail)
    return h('p.row', t('Queued: {0}', nameOf(request)), button(t('Cancel it'), cancel))
  }

  /** @param {Error & { status?: number }} error */
  function fail(error) {
    if (error.status !== 400) return // The page says so elsewhere if the log or the server is gone.
    element.hidden = false
    shown = ''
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

/** @param {Handoff} handoff */
function handoffLine({ state, phase, started_at, ended_at }) {
  const seconds = Math.max(0, Math.round(((ended_at ?? Date.now()) - started_at) / 1000))
  if (state === 'running') return h('p.warning', t('Compacting, {0} s.', seconds), ' ', phase)
  if (state === 'done') return h('p.good', t('Compacted in {0} s.', seconds), ' ', phase)
  return h('p.error', t('The compaction failed.'), ' ', phase)
}
