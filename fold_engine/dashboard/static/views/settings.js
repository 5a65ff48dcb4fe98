// Built from the server's definition. Edits are a draft, which the server checks as they are typed.
import { api } from '../api.js'
import { badge, button, card, choice, failure, fill, fillLater, h } from '../dom.js'
import { t } from '../language.js'

const SECTIONS = {
  live: t('Inside DSH'), fold: t('Fold'), arrival: t('Fold on arrival'), truncate: t('Truncate'), compact: t('Compact'),
  memory: t('Memory'), commands: t('Commands'), tools: t('Tools for the model'), provider: t('Provider'),
  llm: t('Offline model'), spill: t('Spill files'), timeline: t('Timeline'), ledger: t('Ledger'),
}

const same = (a, b) => JSON.stringify(a) === JSON.stringify(b)

export function settingsPage() {
  const body = h('')
  const load = message => fillLater(body, async () => editor(await api('settings'), load, message))
  load()
  return { element: h('', h('h1', t('Settings')), body) }
}

function editor(saved, reload, message) {
  const fields = saved.options.map(option => field(option, check))
  const template = h('textarea', { rows: 12, value: saved.template, ariaLabel: t('Handoff template'), oninput: check })
  const status = h('span.grow', { role: 'status' }, message)
  const save = button(t('Save'), () => api('settings', { ...draft(), save: true }).then(() => reload(t('Saved.')), refuse), '.primary')
  let checks = 0

  function draft() {
    const edited = fields.filter(({ option, read }) => !same(read(), option.value))
    const values = Object.fromEntries(edited.map(({ option, read }) => [option.key, read()]))
    return { revision: saved.revision, values, template: template.value === saved.template ? null : template.value }
  }

  async function check() {
    const [mine, edits] = [++checks, draft()]
    const error = await api('settings', edits).then(() => null, error => error)
    if (mine !== checks) return
    const isEdited = Object.keys(edits.values).length > 0 || edits.template != null
    save.disabled = !isEdited
    fill(status, isEdited && t('Not saved yet.'))
    fields.forEach(({ mark }) => mark(error?.key))
    if (error) refuse(error)
  }

  function refuse(error) {
    save.disabled = true
    fill(status, failure(error))
  }

  function restoreDefaults() {
    for (const { option, write } of fields) if (!option.file_only) write(option.default)
    template.value = saved.default_template
    check()
  }

  const sections = (some, wrap) => [...Map.groupBy(some, ({ option }) => option.key.split('.')[0])]
    .map(([name, members]) => wrap(SECTIONS[name] ?? name, members.map(member => member.element)))
  const isAdvanced = ({ option }) => option.advanced || option.file_only
  save.disabled = true
  return [
    sections(fields.filter(member => !isAdvanced(member)), card),
    h('details.card', h('summary', t('Advanced')), sections(fields.filter(isAdvanced), (title, rows) => [h('h3', title), rows])),
    h('details.card', h('summary', t('Handoff template')), template),
    h('.card.row.sticky', status, button(t('Restore defaults'), restoreDefaults), button(t('Discard'), () => reload()), save),
  ]
}

function field(option, onChange) {
  const { input, read, write } = control(option)
  const differs = badge(t('changed'), 'warning')
  function mark(badKey) {
    differs.hidden = same(read(), option.default)
    input.ariaInvalid = badKey === option.key
  }
  Object.assign(input, { name: option.key, disabled: option.file_only, oninput: onChange })
  write(option.value)
  mark()
  const name = h('code.faint', option.key, option.file_only && ` · ${t('only in the settings file')}`)
  return { option, read, write, mark, element: h('label.option', h('span.grow', t(option.doc), name), differs, input) }
}

function control({ kind, choices, key, low, high }) {
  if (kind === 'switch') {
    const input = h('input', { type: 'checkbox' })
    return { input, read: () => input.checked, write: value => input.checked = value }
  }
  const isNumber = kind === 'integer' || kind === 'number'
  const input = kind === 'choice'
    ? choice(key, choices.map(name => [name, name]))
    : h('input', isNumber ? { type: 'number', min: low, max: high, step: kind === 'integer' ? 1 : 'any' } : {})
  const parsers = { list: text => text.split(/[,，]/).map(name => name.trim()).filter(Boolean) }
  const parse = isNumber ? text => text === '' ? text : Number(text) : parsers[kind] ?? String
  return { input, read: () => parse(input.value), write: value => input.value = [value].flat().join(', ') }
}
