// Giving a price to a model that has none, or whose price is only assumed.
import { api } from '../api.js'
import { button, card, failure, fill, fillLater, form, h, note, report } from '../dom.js'
import { labelled } from '../fields.js'
import { t } from '../language.js'

const RATES = { cache_miss: t('Uncached'), cache_hit: t('Cached'), output: t('Output') }

/** @param {() => void} onPriced */
export function pricesCard(onPriced) {
  const forms = h('')
  const element = card(
    t('Models with no price'),
    note(t('US dollars for a million tokens.')),
    forms,
  )
  let listed = ''
  element.hidden = true
  return {
    element,
    /** @param {{ unpriced_models: string[] }} cost */
    update({ unpriced_models: models }) {
      element.hidden = !models.length
      if (models.join() !== listed)
        fill(
          forms,
          models.map(model => priceForm(model, onPriced)),
        )
      listed = models.join()
    },
  }
}

/** For any model, such as one that a relay sells at its own price. */
export function ownPriceCard() {
  const list = h('')
  const load = () => fillLater(list, async () => (await api('prices')).prices.map(priceLine))

  /** @param {string} price */
  function priceLine(price) {
    const remove = () => api('prices/remove', { price }).then(load, e => fill(list, failure(e)))
    return h('p.row', h('code', price), button(t('Remove'), remove))
  }

  load()
  const unit = note(t('US dollars for a million tokens.'))
  return card(t('Your prices'), unit, list, priceForm(null, load))
}

/**
 * @param {?string} model
 * @param {() => void} onPriced
 */
function priceForm(model, onPriced) {
  const name = h('input', { value: model ?? '', required: true })
  const provider = h('input', { placeholder: t('Any') })
  const rates = Object.entries(RATES).map(([key, label]) => ({
    key,
    label,
    input: h('input', { type: 'number', min: 0, step: 'any', required: true }),
  }))
  const result = h('', { role: 'status' })
  const save = () =>
    report(result, async () => {
      const given = Object.fromEntries(rates.map(({ key, input }) => [key, Number(input.value)]))
      await api('prices', { ...given, model: name.value, provider: provider.value.trim() || null })
      onPriced()
      return h('span.good', t('Saved.'))
    })
  const which =
    model === null
      ? [labelled(t('Model'), name), labelled(t('Provider'), provider)]
      : h('strong.grow', model)
  return form(
    save,
    which,
    rates.map(({ label, input }) => labelled(label, input)),
    h('button', t('Add the price')),
    result,
  )
}
