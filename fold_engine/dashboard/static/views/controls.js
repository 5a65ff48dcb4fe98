import { api, sessionPath } from '../api.js'
import { button, card, fill, form, h, note, report } from '../dom.js'
import { t, when } from '../language.js'
import { actionsOnSession } from './actions.js'

export function controlsTab(id) {
  const [cuts, saved, drawn] = [h(''), h('span', { role: 'status' }), h('', { role: 'status' })]
  const enabled = h('input', { type: 'checkbox' })
  const hours = h('input', { type: 'number', min: 0, max: 24, step: 'any' })
  let filledIn = false, shown

  function show({ idle_cut: cut, no_idle_cut: why }) {
    if (!filledIn) [enabled.checked, hours.value, filledIn] = [cut.enabled, cut.hours ?? '', true]
    if (shown === (shown = JSON.stringify([cut, why]))) return
    fill(cuts,
      cut.enabled && why && h('p.error', t('This will not happen.'), ' ', why),
      cut.enabled && cut.hours === 0 && h('p.warning', t('With 0 hours it never cuts.')),
      note(t('Cuts so far: {0}. Last: {1}. Next: {2}.', cut.count, when(cut.last_cut), when(why ? null : cut.next_due))))
  }

  function saveSwitch() {
    report(saved, async () => {
      show(await api(`${sessionPath(id)}/idle-cut`, { enabled: enabled.checked, hours: hours.value === '' ? null : Number(hours.value) }))
      return t('Saved.')
    })
  }

  const draw = () => report(drawn, async () =>
    h('p', h('a', { href: '#/memory' }, t('New memories: {0}', (await api(`${sessionPath(id)}/memories`, {})).added))))

  enabled.oninput = hours.oninput = () => fill(saved)
  return {
    status: show,
    element: h('',
      card(t('Change this session'),
        note(t('Each shows a preview first. The log only grows, so the originals stay in it.')),
        actionsOnSession(id)),
      card(t('Idle truncation'),
        form(saveSwitch, h('label', enabled, ' ', t('Drop the earlier conversation after a pause')), h('label', hours, ' ', t('hours')), h('button', t('Save')), saved),
        cuts),
      card(t('Memory'), note(t('This calls a model once for each turn that has not been read yet.')), button(t('Draw memories from this session'), draw), drawn)),
  }
}
