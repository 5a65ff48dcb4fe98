// A settings file that cannot be read, as text to mend.
import { api } from '../api.js'
import { button, card, failure, fill, h, note } from '../dom.js'
import { draftOf } from '../fields.js'
import { t } from '../language.js'

const kept = draftOf('broken settings')

/**
 * @param {{ broken: string, text: string, revision: string }} file
 * @param {(message: string) => void} onMended
 */
export function brokenFile({ broken, text, revision }, onMended) {
  const problem = h('', failure(new Error(broken)))
  const draft = kept.read()
  const editor = h('textarea', {
    rows: 14,
    value: draft?.basis === text ? draft.text : text,
    ariaLabel: t('The settings file'),
    oninput: () => kept.write({ basis: text, text: editor.value }),
  })

  /**
   * @param {MouseEvent} click
   * @param {string} mended
   */
  async function save(click, mended) {
    if (editor.readOnly || click.detail > 1) return
    editor.readOnly = true // It goes away once saved, and would take later edits with it.
    try {
      await api('settings/mend', { text: mended, revision })
      kept.write(null)
      onMended(t('Saved.'))
    } catch (/** @type {any} */ error) {
      if (error.status === 409) ({ revision } = await api('settings').catch(() => ({ revision })))
      fill(problem, failure(error))
      editor.readOnly = false
    }
  }

  return card(
    t('The settings file cannot be read'),
    problem,
    editor,
    note(t('The broken file is kept beside the new one, as settings.broken.')),
    h(
      'p.row',
      button(t('Save'), (/** @type {MouseEvent} */ click) => save(click, editor.value), '.primary'),
      button(t('Start from the defaults'), (/** @type {MouseEvent} */ click) => save(click, '')),
    ),
  )
}
