// Form fields that several pages share.
import { choice, h } from './dom.js'

/**
 * @param {string} label
 * @param {HTMLElement} input
 */
export const labelled = (label, input) => h('label', label, ' ', input)

/**
 * @param {string} label
 * @param {unknown} isChecked
 */
export function checkbox(label, isChecked) {
  const input = h('input', { type: 'checkbox', checked: Boolean(isChecked) })
  return { input, element: h('label', input, ' ', label) }
}

/**
 * @param {string} label
 * @param {Record<string, string>} options
 * @param {?string} value
 */
export const oneOf = (label, options, value) =>
  choice(
    label,
    Object.entries(options),
    value !== null && Object.hasOwn(options, value) ? value : Object.keys(options)[0],
  )

/**
 * What has been typed and not saved. It outlasts a reload and a visit to another page.
 * @param {string} name
 */
export const draftOf = name => ({
  read: () => JSON.parse(sessionStorage.getItem(`draft ${name}`) ?? 'null'),
  /** @param {unknown} value */
  write: value => sessionStorage.setItem(`draft ${name}`, JSON.stringify(value)),
})

/**
 * @param {string} name
 * @param {string} text
 */
export function download(name, text) {
  const href = URL.createObjectURL(new Blob([text], { type: 'application/octet-stream' }))
  h('a', { href, download: name }).click()
  setTimeout(() => URL.revokeObjectURL(href), 60_000)
}
