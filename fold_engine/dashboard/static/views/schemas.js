// The tools' schemas, which every request pays for whether they are used or not.
import { api, sessionPath } from '../api.js'
import { card, expandable, fillLater, h } from '../dom.js'
import { count, t } from '../language.js'
import { line } from '../messages.js'
import { patch } from '../patch.js'

/** @typedef {{ tokens: number, schema: { name?: string, type?: string, description?: string } }} Tool */

const LARGEST = 5

/** @param {Tool[]} tools */
export const largestFirst = tools =>
  tools
    .toSorted((a, b) => b.tokens - a.tokens)
    .map(({ tokens, schema }) =>
      expandable(
        `tool ${schema.name ?? schema.type} ${tokens}`,
        line(null, schema.name ?? schema.type, schema.description?.slice(0, 200), count(tokens)),
        async () => h('pre', { tabIndex: 0 }, JSON.stringify(schema, null, 2)),
      ),
    )

/** @param {string} id */
export function schemasCard(id) {
  const list = h('')
  const element = card(t('Largest tool schemas'), list)
  const load = async () =>
    largestFirst((await api(`${sessionPath(id)}/context`)).tools).slice(0, LARGEST)
  let known = 0
  element.hidden = true
  return {
    element,
    /** @param {{ tools_tokens: number }} surface */
    update({ tools_tokens: tokens }) {
      element.hidden = !tokens
      if (tokens && tokens !== known) fillLater(list, load, patch)
      known = tokens
    },
  }
}
