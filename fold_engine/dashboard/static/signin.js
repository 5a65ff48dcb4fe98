// The strip above the page, for when the server cannot be reached or does not know this browser.
import { signIn } from './api.js'
import { fill, form, h } from './dom.js'
import { isFramed } from './frame.js'
import { t } from './language.js'

const strip = /** @type {HTMLElement} */ (document.getElementById('connection'))

/** @param {boolean} isLost */
export function showConnection(isLost) {
  if (!isLost) fill(strip)
  else if (!strip.firstChild) fill(strip, t('Disconnected. Trying again…'))
}

export function askForLink() {
  if (isFramed || strip.querySelector('form')) return
  const label = t('Paste the link that fold-engine serve printed')
  const link = h('input.grow', { placeholder: label, ariaLabel: label, required: true })
  const submit = async () => {
    link.ariaInvalid = !(await signIn(link.value.trim().replace(/.*#token=/, '')))
  }
  fill(strip, form(submit, link, h('button', t('Sign in'))))
}
