// What saving a draft of the settings would replace, and the words that say so.
import { button, card, fill, h, note } from '../dom.js'
import { t } from '../language.js'

/**
 * @typedef {{ values: Record<string, unknown>, template: ?string }} Edits
 * @typedef {Record<string, unknown>} Basis What was saved under each edit when it was begun.
 * @typedef {object} Saved
 * @property {{ key: string, value: unknown }[]} options
 * @property {string} template
 * @property {?string} template_file
 * @property {string} template_copies
 * @property {?string} [template_copy]
 * @property {string[]} default_templates
 */

const TEMPLATE = 'template'

/** @param {Edits} edits */
const keysOf = ({ values, template }) => [
  ...Object.keys(values),
  ...(template === null ? [] : [TEMPLATE]),
]

/**
 * Our own template counts as none, so that a change of language is no change of template.
 * @param {Saved} saved
 * @param {string} key
 */
const savedValue = (saved, key) =>
  key === TEMPLATE
    ? saved.template_file && saved.template
    : saved.options.find(option => option.key === key)?.value

/**
 * @param {Edits} edits
 * @param {Basis} earlier
 * @param {Saved} saved
 * @returns {Basis}
 */
export const basisOf = (edits, earlier, saved) =>
  Object.fromEntries(
    keysOf(edits).map(key => [key, key in earlier ? earlier[key] : savedValue(saved, key)]),
  )

/**
 * The keys that are edited here and were also changed elsewhere.
 * @param {Basis} basis
 * @param {Saved} saved
 */
export const clashesOf = (basis, saved) =>
  Object.keys(basis).filter(
    key => JSON.stringify(basis[key]) !== JSON.stringify(savedValue(saved, key)),
  )

/**
 * @param {Edits} edits
 * @param {Saved} saved
 */
export function removalWarning({ template }, saved) {
  const isOurs = ['', ...saved.default_templates].some(text => text.trim() === template?.trim())
  if (!(isOurs && saved.template_file)) return null
  return t(
    'Saving removes your handoff template, {0}. A copy will be kept in {1}.',
    saved.template_file,
    saved.template_copies,
  )
}

/**
 * @param {Edits} left What was typed during the save.
 * @param {Saved} saved
 */
export const savedWords = (left, { template_copy: copy }) => [
  keysOf(left).length ? t('Your latest edits are not saved yet.') : t('Saved.'),
  copy && h('span.faint', ' ', t('The previous template is kept as {0}.', copy)),
]

/** @param {() => void} saveMine */
export function conflictCard(saveMine) {
  const [values, theirs, template] = [h(''), h('pre', { tabIndex: 0 }), h('')]
  const copyNote = note('')
  const overwrite = button(t('Save mine instead'), saveMine)
  const element = card(t('Changed elsewhere'), values, template, h('p.row', overwrite))
  element.classList.add('conflict')
  template.append(
    h('p', t('This template was saved after you began yours. Copy from it what you need.')),
    theirs,
    copyNote,
  )
  const reveal = () => element.hidden || element.scrollIntoView({ block: 'center' })
  return {
    element,
    reveal,
    notice: [
      h('span.error', t('Not saved: what you edited was also changed elsewhere.')),
      ' ',
      button(t('Compare'), reveal),
    ],
    /**
     * @param {string[]} clashes
     * @param {Edits} edits
     * @param {Saved} saved
     * @param {boolean} isBusy
     */
    show(clashes, edits, saved, isBusy) {
      /** @param {string} key */
      function line(key) {
        const both = [savedValue(saved, key), edits.values[key]].map(one => JSON.stringify(one))
        return h('p', h('code', key), ' ', t('is now {0}, and yours is {1}.', ...both))
      }
      element.hidden = !clashes.length
      overwrite.disabled = isBusy
      fill(values, clashes.filter(key => key !== TEMPLATE).map(line))
      template.hidden = !clashes.includes(TEMPLATE)
      if (theirs.textContent !== saved.template) fill(theirs, saved.template)
      copyNote.hidden = !saved.template_file
      fill(copyNote, t('If you save yours, a copy of this is kept in {0}.', saved.template_copies))
    },
  }
}
