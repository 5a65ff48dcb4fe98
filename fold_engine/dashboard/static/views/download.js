// The whole conversation as a file to keep.
import { queryOf } from '../address.js'
import { api, sessionPath } from '../api.js'
import { form, h, note, report } from '../dom.js'
import { checkbox, download, oneOf } from '../fields.js'
import { t } from '../language.js'

/** @param {string} id */
export function downloadForm(id) {
  const format = oneOf(t('Format'), { html: 'HTML', md: 'Markdown' }, null)
  const redact = checkbox(t('Mask keys, tokens and my home folder'), true)
  const result = h('', { role: 'status' })
  const save = () =>
    report(result, async () => {
      const query = queryOf({ format: format.value, redact: redact.input.checked ? 'yes' : 'no' })
      const { text, secrets } = await api(`${sessionPath(id)}/document?${query}`)
      download(`${id}.${format.value}`, text)
      if (redact.input.checked)
        return note(
          t('Secrets masked: {0}. Some can be missed, so read it before you share it.', secrets),
        )
      return h('p.warning', t('Nothing is masked in this file.'))
    })
  return h(
    '.card',
    { hidden: true },
    form(save, format, redact.element, h('button.primary', t('Download'))),
    result,
  )
}
