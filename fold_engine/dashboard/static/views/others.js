// The views of projections that have no tab of their own, such as a user's.
import { card, failure, h } from '../dom.js'
import { patch } from '../patch.js'

const STANDARD = ['surface', 'timeline', 'ledger', 'fold_index', 'usage']

/** @typedef {{ views: object, failures: { projection: string, seq: ?number, error: string }[] }} State */

/** @param {State} state */
const otherViews = state => Object.entries(state.views).filter(([name]) => !STANDARD.includes(name))

/** @param {State} state */
export const hasOthers = state => otherViews(state).length + state.failures.length > 0

export function othersTab() {
  const element = h('')
  /** @param {State} state */
  const update = state =>
    patch(
      element,
      state.failures.map(({ projection, seq, error }) =>
        card(projection, failure(new Error(seq === null ? error : `#${seq}: ${error}`))),
      ),
      otherViews(state).map(([name, view]) => card(name, h('pre', JSON.stringify(view, null, 2)))),
    )
  return { element, update }
}
