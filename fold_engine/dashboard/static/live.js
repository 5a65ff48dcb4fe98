// Keeps a page current. One tab holds the server's stream, and tells the others what it hears.
import { api, sessionPath, stream } from './api.js'

/** @typedef {{ ids?: ?string[], lost?: boolean }} News `ids` is null if anything may have changed. */

const others = new BroadcastChannel('fold-engine')
/** @type {Set<(ids: ?string[]) => void>} */
const listeners = new Set()
/** @type {WeakSet<AbortSignal>} */
const resting = new WeakSet()

/** @param {(isLost: boolean) => void} onConnection */
export function listen(onConnection) {
  /** @param {News} news */
  function hear({ ids = null, lost = false }) {
    onConnection(lost)
    if (lost) return
    for (const listener of listeners) listener(ids)
    if (!ids)
      for (const retry of document.querySelectorAll('.retry'))
        retry.dispatchEvent(new Event('click'))
  }
  /** @param {News} news */
  function tell(news) {
    others.postMessage(news)
    hear(news)
  }
  others.onmessage = ({ data }) => hear(data)
  const lead = () => stream('pulse', tell, () => tell({ lost: true }))
  // Plain HTTP has locks only on this machine. Elsewhere each tab keeps a stream of its own.
  if (navigator.locks) navigator.locks.request('fold-engine', lead)
  else lead()
}

/**
 * Runs `work` now, and again whenever a session that it cares about changes.
 * @param {AbortSignal} signal
 * @param {() => unknown} work
 * @param {(id: string) => boolean} cares
 */
export function whenChanged(signal, work, cares = () => true) {
  /** @param {?string[]} ids */
  const listener = ids => !resting.has(signal) && (!ids || ids.some(cares)) && work()
  listeners.add(listener)
  signal.addEventListener('wake', () => work())
  signal.addEventListener('abort', () => listeners.delete(listener))
  work()
}

/**
 * A page that is out of sight hears of no change until it wakes.
 * @param {AbortSignal} signal
 */
export const rest = signal => resting.add(signal)

/** @param {AbortSignal} signal */
export function wake(signal) {
  resting.delete(signal)
  signal.dispatchEvent(new Event('wake'))
}

/**
 * Calls that come while `work` runs or rests become one more run. Slow work rests for longer.
 * @param {() => Promise<unknown>} work
 */
export function paced(work, restMs = 0) {
  let [isBusy, isWanted] = [false, false]
  return async () => {
    isWanted = true
    if (isBusy) return
    isBusy = true
    while (isWanted) {
      isWanted = false
      const start = performance.now()
      await work()
      const pause = restMs && restMs + 3 * (performance.now() - start)
      if (pause) await new Promise(resolve => setTimeout(resolve, pause))
    }
    isBusy = false
  }
}

/** @type {Record<string, unknown[]>} */
let pieces = {}

/**
 * A session's whole state, of which only the pieces that are new are fetched.
 * @param {string} id
 */
export async function stateOf(id) {
  const known = pieces
  const state = await api(`${sessionPath(id)}/state`, { pieces: Object.keys(known) })
  /** @type {typeof pieces} */
  const kept = {}
  for (const [view, field, names] of state.lists) {
    for (const name of names) kept[name] = state.pieces[name] ?? known[name]
    state.views[view][field] = names.flatMap((/** @type {string} */ name) => kept[name])
  }
  pieces = kept
  return state
}
