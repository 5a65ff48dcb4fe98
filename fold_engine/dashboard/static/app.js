// The frame around every page, and the address: #/session/ID/TAB/REQUEST.
import { address, placeOf } from './address.js'
import { takeToken } from './api.js'
import { button, fill, h } from './dom.js'
import { blendIn, hostSession, hostTheme, isFramed } from './frame.js'
import { language, t } from './language.js'
import { listen, whenChanged } from './live.js'
import { askForLink, showConnection, showFault } from './signin.js'
import { activityPage } from './views/activity.js'
import { costPage } from './views/bill.js'
import { memoryPage } from './views/memory.js'
import { overviewPage } from './views/overview.js'
import { searchPage } from './views/search.js'
import { sessionPage } from './views/session.js'
import { sessionLink, sessionsPage } from './views/sessions.js'
import { settingsPage } from './views/settings.js'
import { visit } from './visits.js'

const MENU = { '': t('Overview'), sessions: t('Sessions'), cost: t('Cost'), activity: t('Activity'), search: t('Search'), memory: t('Memory'), settings: t('Settings') }
const PAGES = { '': overviewPage, sessions: sessionsPage, session: sessionPage, cost: costPage, activity: activityPage, search: searchPage, memory: memoryPage, settings: settingsPage }

const root = document.documentElement

function route(afresh, from) {
  takeToken()
  sessionStorage.place = location.hash || '#/'
  const { name, subject, tab, seq } = address()
  const isSamePlace = Boolean(from) && !from.includes('#token=') && placeOf(from) === placeOf(location.href)
  if (!isSamePlace) document.title = 'fold-engine'
  const make = signal => (Object.hasOwn(PAGES, name) ? PAGES[name] : overviewPage)({ subject, tab, signal })
  const page = visit(make, { afresh, isSamePlace, lasts: !['settings', 'memory'].includes(name) })
  root.classList.toggle('own', name === 'session' && subject === hostSession)
  if (!isSamePlace) drawHeader(name === 'session' ? 'sessions' : name)
  page.choose?.(seq)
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
addEventListener('hashchange', ({ oldURL }) => route(false, oldURL))
addEventListener('signed-out', askForLink)
addEventListener('signed-in', () => document.querySelector('#connection form') && (showConnection(false), route(true)))
route()
listen(showConnection)
whenChanged(new AbortController().signal, showFault, () => false)
