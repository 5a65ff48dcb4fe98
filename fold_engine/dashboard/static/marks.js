// What the server rendered, and a search's words within it.
import { h } from './dom.js'

const MOST_MARKS = 200

/**
 * The only place where text becomes markup. The server has escaped all that a log says.
 * @param {string} html
 */
export const rendered = html => h('.rendered', { innerHTML: html, version: html })

/**
 * Marks the phrase, or else its words, and brings the first match into view.
 * @param {Element} element
 * @param {string} phrase
 */
export function showMatch(element, phrase) {
  const words = phrase.split(/\s+/).filter(Boolean)
  const first = words.length > 0 && (mark(element, [words.join(' ')]) ?? mark(element, words))
  if (!first) return false
  for (
    let item = first.closest('details');
    item;
    item = item.parentElement?.closest('details') ?? null
  )
    item.open = true
  first.scrollIntoView({ block: 'center' })
  return true
}

/**
 * @param {Element} element
 * @param {string[]} words
 */
function mark(element, words) {
  const pattern = new RegExp(
    words.map(word => word.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&')).join('|'),
    'gi',
  )
  const walker = document.createTreeWalker(element, NodeFilter.SHOW_TEXT)
  const matches = []
  while (walker.nextNode() && matches.length < MOST_MARKS) {
    const text = /** @type {Text} */ (walker.currentNode)
    for (const found of text.data.matchAll(pattern)) matches.push({ text, found })
  }
  // From the end, so that no match moves one that is still to be marked.
  for (const { text, found } of matches.slice(0, MOST_MARKS).toReversed()) {
    const range = new Range()
    range.setStart(text, found.index)
    range.setEnd(text, found.index + found[0].length)
    range.surroundContents(h('mark'))
  }
  return element.querySelector('mark')
}
