// The frame around every page, and the address: #/session/ID/TAB/REQUEST.
import { address } from './address.js'
import { takeToken } from './api.js'
import { discardCharts } from './chart.js'
import { button, fill, h } from './dom.js'
import { blendIn, hostSession, hostTheme, isFramed } from './frame.js'
import { language, t } from './language.js'
import { listen } from './live.js'
import { askForLink, showConnection } from './signin.js'
import { costPage } from './views/bill.js'
import { memoryPage } from './views/memory.js'
import { searchPage } from './views/search.js'
import { sessionPage } from './views/session.js'
import { sessionLink, sessionsPage } from './views/sessions.js'
import { settingsPage } from './views/settings.js'

const MENU = { '': t('Sessions'), cost: t('Cost'), search: t('Search'), memory: t('Memory'), settings: t('Settings') }
const PAGES = { '': sessionsPage, session: sessionPage, cost: costPage, search: searchPage, memory: memoryPage, settings: settingsPage }

const root = document.documentElement
const main = document.querySelector('main')
let shown

function route(afresh) {
  takeToken()
  sessionStorage.place = location.hash || '#/'
  const { name, subject, tab, seq } = address()
  const place = JSON.stringify([name, subject, tab])
  if (afresh || place !== shown?.place) {
    shown?.leaving.abort()
    discardCharts(main)
    document.title = 'fold-engine'
    const leaving = new AbortController()
    const page = (Object.hasOwn(PAGES, name) ? PAGES[name] : sessionsPage)({ subject, tab, signal: leaving.signal })
    shown = { place, leaving, page }
    const hadFocus = main.contains(document.activeElement)
    main.replaceChildren(page.element)
    if (hadFocus) (main.querySelector('[aria-current]') ?? Object.assign(main, { tabIndex: -1 })).focus({ preventScroll: true })
    root.classList.toggle('own', name === 'session' && subject === hostSession)
    drawHeader(name === 'session' ? '' : name)
  }
  shown.page.choose?.(seq)
}

function drawHeader(current) {
  const link = ([name, label]) => h('a', { href: `#/${name}`, ariaCurrent: name === current ? 'page' : null }, label)
  const isDark = root.dataset.theme === 'dark'
  const back = hostSession && h('a.back', { href: sessionLink(hostSession) }, t('This session'))
  if (isFramed) return fill(document.querySelector('header'), h('nav', back, Object.entries(MENU).map(link)))
  fill(document.querySelector('header'),
    h('strong', 'fold-engine'),
    h('nav', Object.entries(MENU).map(link)),
    h('span.grow'),
    button(language === 'zh' ? 'English' : '中文', () => prefer('language', language === 'zh' ? 'en' : 'zh')),
    button(isDark ? t('Light') : t('Dark'), () => prefer('theme', isDark ? 'light' : 'dark')))
}

function prefer(name, value) {
  localStorage[name] = value
  location.reload()
}

root.lang = language
root.dataset.theme = hostTheme ?? localStorage.theme ?? (matchMedia('(prefers-color-scheme: dark)').matches ? 'dark' : 'light')
blendIn()
addEventListener('hashchange', () => route())
addEventListener('signed-out', askForLink)
addEventListener('signed-in', () => document.querySelector('#connection form') && (showConnection(false), route(true)))
route()
listen(showConnection)
