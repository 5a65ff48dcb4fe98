// English text is its own key. `{0}` and `{1}` stand for the values.
import chinese from './zh.js'

export const language = localStorage.language ?? (navigator.language.startsWith('zh') ? 'zh' : 'en')

export function t(text, ...values) {
  const words = language === 'zh' && Object.hasOwn(chinese, text) ? chinese[text] : text
  return words.replace(/\{(\d)\}/g, (_, index) => values[index])
}

const unknownOr = format => value => value == null ? '–' : format(value)
const numbers = options => unknownOr(new Intl.NumberFormat(language, options).format)

export const count = numbers()
export const percent = numbers({ style: 'percent', maximumSignificantDigits: 2 })
export const dollars = usd => usd == null ? t('unpriced') : `$${usd.toFixed(usd < 1 ? 4 : 2)}`
export const price = cost => cost ? dollars(cost.usd) + (cost.usd != null && cost.unpriced_calls ? '+' : '') : '–'
export const when = unknownOr(time => new Date(time).toLocaleString(language, { dateStyle: 'short', timeStyle: 'short' }))
