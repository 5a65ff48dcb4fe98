// A session's verdict, with its repair and the undoing of that.
import { api, sessionPath } from '../api.js'
import { badge, button, fill, fillLater, h, note, report } from '../dom.js'
import { isFramed } from '../frame.js'
import { count, t } from '../language.js'
import { revealConfirm } from './actions.js'
import { sessionLink } from './sessions.js'

/** @typedef {{ opens_now: ?boolean, findings: number, stale: boolean }} Verdict */

const LISTED = 12

/**
 * It hides while the session is sound, unless it is `always` wanted or has a repair to undo.
 * @param {string} id
 * @param {boolean} always
 */
export function damageCard(id, always) {
  const [stale, findings] = [h('span.warning', { role: 'status' }), h('')]
  const result = h('', { role: 'status', tabIndex: -1 })
  const title = h('.row', h('h2.grow', t('Audit')), stale, button(t('Check again'), check))
  const element = h('section.card', { hidden: !always }, title, findings, result)
  let [judged, error] = ['', '']
  let wasRepaired = localStorage.repaired === id

  function check() {
    return fillLater(findings, async () => {
      const audit = await api(`${sessionPath(id)}/audit`)
      const canBeMended = audit.findings.some(isMendable) && !audit.blocked_by
      return [
        verdictLine(audit.opens_now),
        audit.findings.length > 0
          ? h('p', h('code.faint', audit.path))
          : error && h('p.error', error),
        audit.findings.slice(0, LISTED).map(findingLine),
        audit.findings.length > LISTED &&
          h(
            'details',
            h('summary', t('And {0} more.', audit.findings.length - LISTED)),
            audit.findings.slice(LISTED).map(findingLine),
          ),
        h(
          'p.row',
          audit.agent === 'dsh' &&
            canBeMended &&
            button(t('Repair'), () => mend(false), '.primary'),
          audit.blocked_by &&
            h(
              'a',
              { href: sessionLink(audit.blocked_by, 'events') },
              t('Open the session at fault'),
            ),
          audit.can_undo && button(t('Undo the repair'), () => mend(true)),
        ),
      ]
    })
  }

  /**
   * @param {boolean} undo
   * @param {string} [previewed]
   */
  async function mend(undo, previewed) {
    result.focus()
    await report(result, async () => {
      const outcome = await api(`${sessionPath(id)}/repair`, { undo, previewed })
      if (outcome.repaired || outcome.undone) {
        wasRepaired = true
        if (outcome.key === null) return setAside(outcome.backup)
        localStorage.repaired = outcome.key
        if (outcome.key === id) check()
        else location.replace(sessionLink(outcome.key, 'events'))
        const done = undo
          ? t('The original is back.')
          : t('Repaired. The original is saved as {0}.', outcome.backup)
        return [
          h('p.good', done),
          outcome.error && h('p.error', outcome.error),
          isFramed && button(t('Reload DSH’s page to open it'), () => parent.location.reload()),
        ]
      }
      if (!outcome.steps.length)
        return h('p.error', outcome.error ?? t('There is nothing to change.'))
      return h(
        '.preview',
        h('h3', t('Preview: {0}', undo ? t('Undo the repair') : t('Repair'))),
        previewed &&
          h('p.warning', t('The session changed, so nothing was done. Here is a new preview.')),
        h(
          'ul',
          outcome.steps.map((/** @type {string} */ step) => h('li', step)),
          outcome.set_aside.map(lossLine),
        ),
        outcome.error && h('p.error', outcome.error),
        !undo &&
          note(t('The original is saved first. You can undo this until the session goes on.')),
        h(
          'p.row',
          button(t('Confirm'), () => mend(undo, outcome.mark), '.primary'),
          button(t('Cancel'), () => fill(result)),
        ),
      )
    })
    revealConfirm(result)
  }

  return {
    element,
    /** The log is no more. What a repair says of that must stay. */
    gone() {
      element.hidden = !result.firstChild
      title.hidden = findings.hidden = true
    },
    /** @param {{ audit: ?Verdict, summary: { error: ?string } }} state */
    update({ audit, summary }) {
      error = summary.error ?? ''
      const isDamaged = Boolean(error) || audit?.opens_now === false
      element.hidden = !(always || isDamaged || wasRepaired)
      title.hidden = findings.hidden = false
      element.classList.toggle('damaged', isDamaged)
      findings.classList.toggle('stale', Boolean(audit?.stale))
      fill(stale, audit?.stale && t('Stale: the log has changed'))
      const verdict = JSON.stringify([audit?.opens_now, audit?.findings, error, element.hidden])
      if (verdict !== judged && !(audit && element.hidden)) check()
      judged = verdict
    },
  }
}

/** @param {?string} backup */
const setAside = backup => [
  h('p.good', t('The file held no session, and no longer stops DSH. It is saved as {0}.', backup)),
  h('a', { href: '#/sessions' }, t('All sessions')),
]

/** @param {?boolean} opens */
function verdictLine(opens) {
  if (opens === null)
    return note(t('Only the agent that wrote this log can say whether it resumes.'))
  return opens
    ? h('p.good', t('DSH will open this session.'))
    : h('p.error', t('DSH will not open this session.'))
}

/** @param {{ severity: string, code: string }} finding */
const isMendable = ({ severity, code }) => severity === 'error' || code === 'lone-surrogate'

/**
 * A message gets a capital only if it starts with a plain word, and not with a path.
 * @param {any} finding
 */
function findingLine({ code, severity, message, advice, seq, row, offset, plugin }) {
  const place = [
    seq !== null && `#${seq}`,
    row !== null && t('line {0}', count(row)),
    offset !== null && t('byte {0}', count(offset)),
    plugin,
  ]
  return h(
    '.finding',
    h('', badge(code, severity), ' ', h('span.faint', place.filter(Boolean).join(' · '))),
    h(
      '',
      message.replace(/^[a-z](?=[a-z]* )/, (/** @type {string} */ first) => first.toUpperCase()),
    ),
    h('.faint', advice),
  )
}

/** @param {{ reason: string, row: ?number, first_seq: ?number, last_seq: ?number }} loss */
export function lossLine({ reason, row, first_seq: first, last_seq: last }) {
  const seqs = first === last ? `#${first}` : `#${first}–${last}`
  const place = first === null ? row !== null && t('line {0}', count(row)) : seqs
  return h(
    'li.warning',
    place ? t('Left out ({0}): {1}', place, reason) : t('Left out: {0}', reason),
  )
}
