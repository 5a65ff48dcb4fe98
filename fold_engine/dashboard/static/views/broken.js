// A settings file that cannot be read, as text to mend.
import { api } from '../api.js'
import { button, card, failure, fill, h, note } from '../dom.js'
import { t } from '../language.js'

/**
 * @param {{ broken: string, text: string }} file
 * @param {(message: string) => void} onMended
 */
export function brokenFile({ broken, text }, onMended) {
  const problem = h('', failure(new Error(broken)))
  const editor = h('textarea', { rows: 14, value: text, ariaLabel: t('The settings file') })
  /** @param {string} mended */
  const save = mended =>
    api('settings/mend', { text: mended }).then(
      () => onMended(t('Saved.')),
      error => fill(problem, failure(error)),
    )
  return card(
    t('The settings file cannot be read'),
    problem,
    editor,
    note(t('The broken file is kept beside the new one, as settings.broken.')),
    h(
      'p.row',
      button(t('Save'), () => save(editor.value), '.primary'),
      button(t('Start from the defaults'), () => save('')),
    ),
  )
}
