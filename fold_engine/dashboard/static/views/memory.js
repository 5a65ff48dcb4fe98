import { api } from '../api.js'
import { badge, button, card, choice, failure, fill, fillLater, form, h, note } from '../dom.js'
import { t, when } from '../language.js'
import { sessionLink } from './sessions.js'

const KINDS = { fact: t('fact'), decision: t('decision'), lesson: t('lesson'), preference: t('preference') }

export function memoryPage() {
  const [list, problem] = [h(''), h('')]
  const entries = ({ entries }) => entries.length
    ? entries.toReversed().map(entryCard)
    : note(t('No memories yet. Add one here, or turn extraction on in the settings.'))
  const change = (...request) => api(...request).then(
    answer => (fill(list, entries(answer)), fill(problem), true),
    error => (fill(problem, failure(error)), false))

  function editor(entry, label, save) {
    const text = h('input.grow', { value: entry.text, required: true, ariaLabel: t('Text'), placeholder: t('Something to remember in every project') })
    const kind = choice(t('Type'), Object.entries(KINDS), entry.kind)
    return form(async () => await save({ text: text.value, kind: kind.value }) && (text.value = ''), kind, text, h('button.primary', label))
  }

  function entryCard(entry) {
    const path = `memory/${encodeURIComponent(entry.id)}`
    const element = card()
    const edit = () => fill(element, editor(entry, t('Save'), body => change(path, body, 'PUT')), button(t('Cancel'), show))
    const forget = () => confirm(t('Delete this for good? Copies that a model was already given remain in those sessions.')) && change(path, null, 'DELETE')
    const origin = [entry.model ? t('Written by {0}', entry.model) : t('Written by you'), when(entry.time), entry.cwd ?? t('Every project'), entry.branch]
    const show = () => fill(element,
      h('.row', badge(KINDS[entry.kind], 'faint'), h('span.grow', { style: 'overflow-wrap: anywhere' }, entry.text), button(t('Edit'), edit), button(t('Forget'), forget)),
      h('.faint', origin.filter(Boolean).join(' · '), ' ', entry.session && h('a', { href: sessionLink(entry.session) }, t('Session'))))
    return show()
  }

  fillLater(list, async () => entries(await api('memory')))
  return { element: h('', h('h1', t('Memory')), editor({ text: '', kind: 'fact' }, t('Add'), body => change('memory', body)), problem, list) }
}
