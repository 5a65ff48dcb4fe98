// The strips above the page: the server is out of reach, or has a fault, or wants a token.
import { api, signIn } from './api.js'
import { fill, form, h } from './dom.js'
import { isFramed } from './frame.js'
import { t } from './language.js'

const strip = /** @type {HTMLElement} */ (document.getElementById('connection'))

/** @param {boolean} isLost */
export function showConnection(isLost) {
  if (!isLost) fill(strip)
  else if (!strip.firstChild) fill(strip, t('Disconnected. Trying again…'))
}

/** Money is never shown at other prices, or in another currency, than were set. */
export async function showFault() {
  const { fault } = await api('money').catch(() => ({}))
  const mend = h('a', { href: '#/settings' }, t('Settings'))
  fill(
    document.getElementById('fault'),
    fault && [t('No money can be shown.'), ' ', fault, ' ', mend],
  )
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
