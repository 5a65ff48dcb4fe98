// Repairing every session that will not open, with one preview.
import { api } from '../api.js'
import { button, fill, h, note, report } from '../dom.js'
import { t } from '../language.js'
import { revealConfirm } from './actions.js'
import { lossLine } from './damage.js'
import { sessionLink } from './sessions.js'

export function repairAll() {
  const result = h('', { role: 'status', tabIndex: -1 })

  /** @param {string} [previewed] */
  async function ask(previewed) {
    result.focus({ preventScroll: true })
    await report(result, async () => {
      const { outcomes, mark, applied } = await api('repairs', { previewed })
      if (applied) {
        const repaired = outcomes.filter((/** @type {any} */ one) => one.repaired)
        const failed = outcomes.filter((/** @type {any} */ one) => one.error)
        return [
          h(
            'p.good',
            t(
              'Repaired: {0}. Each original is saved, and can be put back from its session.',
              repaired.length,
            ),
          ),
          failed.map((/** @type {any} */ one) =>
            h('p', link(one), ' ', h('span.error', one.error)),
          ),
        ]
      }
      return h(
        '.preview',
        h('h3', t('Preview: {0}', t('Repair them all'))),
        previewed &&
          h('p.warning', t('The session changed, so nothing was done. Here is a new preview.')),
        outcomes.map(planLines),
        note(t('The original is saved first. You can undo this until the session goes on.')),
        h(
          'p.row',
          button(t('Confirm'), () => ask(mark), '.primary'),
          button(t('Cancel'), () => fill(result)),
        ),
      )
    })
    revealConfirm(result)
  }

  return { result, start: () => ask() }
}

/** @param {{ key?: string, title?: ?string, path: string }} outcome */
const link = ({ key, title, path }) =>
  key ? h('a', { href: sessionLink(key, 'events') }, title ?? key) : path

/** @param {any} outcome */
const planLines = outcome => [
  h('p', link(outcome)),
  h(
    'ul',
    outcome.steps.map((/** @type {string} */ step) => h('li', step)),
    outcome.set_aside.map(lossLine),
    outcome.error && h('li.error', outcome.error),
  ),
]
