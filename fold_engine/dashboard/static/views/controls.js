import { api, sessionPath } from '../api.js'
import { button, card, failure, fill, fillLater, form, h, note } from '../dom.js'
import { count, t, when } from '../language.js'
import { line } from '../messages.js'

const ACTIONS = { fold: t('Fold'), unfold: t('Unfold all'), truncate: t('Truncate'), compact: t('Compact') }
const OUTCOMES = {
  applied: t('Done.'),
  queued: t('DSH has this session open, so it is queued for the next turn.'),
  started: t('Started.'),
  preview: t('There is nothing to change.'),
}
const PHASES = { starting: t('starting'), writing: t('writing'), continuing: t('continuing'), rewriting: t('rewriting') }
const POLL_MS = 1000
const LISTED = 10

export function controlsTab(id, signal) {
  const [result, pending, cuts, saved] = [h('', { role: 'status' }), h(''), h(''), h('span', { role: 'status' })]
  const enabled = h('input', { type: 'checkbox' })
  const hours = h('input', { type: 'number', min: 0, max: 24, step: 'any' })
  let filledIn = false

  function act(action, apply) {
    return fillLater(fill(result), async () => {
      const effect = await api(`${sessionPath(id)}/actions`, { action, apply })
      if (apply || !effect.changes.length) return h('p', OUTCOMES[effect.outcome])
      return [
        h('p', t('From {0} to {1} estimated tokens. {2} more will miss the prompt cache once.', count(effect.tokens_before), count(effect.tokens_after), count(effect.cache_lost_tokens)),
          action === 'compact' && ` ${t('The handoff adds to that, and calls the model.')}`),
        effect.changes.slice(0, LISTED).map(c => h('.row', line(c.seq, c.tool ?? t('{0} messages', c.messages), c.command, count(c.tokens)))),
        effect.changes.length > LISTED && note(t('And {0} more.', effect.changes.length - LISTED)),
        h('p.row', button(t('Confirm'), () => act(action, true), '.primary'), button(t('Cancel'), () => fill(result))),
      ]
    })
  }

  function show({ idle_cut: cut, queued, handoff }) {
    if (!filledIn) [enabled.checked, hours.value, filledIn] = [cut.enabled, cut.hours ?? '', true]
    fill(cuts, note(t('Cuts so far: {0}. Last: {1}. Next: {2}.', cut.count, when(cut.last_cut), when(cut.next_due))))
    fill(pending, queued.length > 0 && note(t('Queued: {0}', queued.map(item => ACTIONS[item.action]).join(', '))), handoff && progress(handoff))
  }

  function saveSwitch() {
    fillLater(saved, async () => {
      show(await api(`${sessionPath(id)}/idle-cut`, { enabled: enabled.checked, hours: hours.value === '' ? null : Number(hours.value) }))
      return t('Saved.')
    })
  }

  const poll = () => api(`${sessionPath(id)}/controls`).then(show, error => error.status && fill(pending, failure(error)))
  const timer = setInterval(poll, POLL_MS)
  signal.addEventListener('abort', () => clearInterval(timer))
  return {
    update: poll,
    element: h('',
      card(t('Change this session'),
        note(t('Each shows a preview first. The log only grows, so the originals stay in it.')),
        h('.row', Object.entries(ACTIONS).map(([action, label]) => button(label, () => act(action, false)))),
        result, pending),
      card(t('Idle truncation'),
        form(saveSwitch, h('label', enabled, ' ', t('Drop the earlier conversation after a pause')), h('label', hours, ' ', t('hours')), h('button', t('Save')), saved),
        cuts)),
  }
}

function progress({ state, phase, started_at, ended_at }) {
  const seconds = Math.round(((ended_at ?? Date.now()) - started_at) / 1000)
  if (state === 'running') return h('p.warning', t('Compacting: {0}, {1} s', PHASES[phase] ?? phase, seconds))
  return state === 'done' ? h('p.good', t('Compacted in {0} s.', seconds), ` ${phase}`) : h('p.error', t('The compaction failed.'), ` ${phase}`)
}
