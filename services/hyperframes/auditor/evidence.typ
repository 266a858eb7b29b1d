// The readable page of an evidence pack. All text arrives as data, never as markup.
#let data = json(bytes(sys.inputs.data))
#let muted = luma(95)
#let small(body) = text(size: 6.5pt, fill: muted, body)
#let rows(columns, heads, cells) = table(
  columns: columns,
  inset: (x: 4pt, y: 3.5pt),
  stroke: (_, y) => (bottom: if y == 0 { 0.7pt } else { 0.3pt + luma(205) }),
  table.header(..heads.map(strong)),
  ..cells.flatten(),
)

#set document(title: "Evidence for " + data.subject)
#set text(font: ("Noto Sans", "Noto Sans CJK SC"), size: 8.5pt)
#set page(
  paper: "a4",
  margin: (x: 16mm, y: 18mm),
  footer: context small[#data.subject #h(1fr) #counter(page).display("1 / 1", both: true)],
)
#show heading.where(level: 1): set text(size: 19pt)
#show heading.where(level: 2): set block(above: 16pt, below: 8pt)

= Evidence

#table(columns: (auto, 1fr), stroke: none, inset: (left: 0pt, right: 10pt, y: 2.5pt), ..data.facts.map(((name, value)) => (text(fill: muted, name), value)).flatten())

This document describes the signed frames in the same zip file. To check them, run _hyperframes verify_ on the zip with
a trust file that you got from the system's owner, not from the zip. Times are UTC.

#if data.files.len() > 0 [
  == Files
  #rows((1fr, 1fr, 2.3fr), ("Name", "Origin", "SHA-256"), data.files.map(file => (
    [#file.name \ #small(file.size)],
    file.origin,
    [#text(size: 7pt, file.sha256) #if file.handed_to != "" [\ #small[Given to #file.handed_to]]],
  )))
]

#if data.decisions.len() > 0 [
  == Decisions
  #rows((auto, auto, 1fr), ("Who and when", "Decision", "What they were shown"), data.decisions.map(decision => (
    [#decision.user \ #small(decision.time)],
    block(width: 42mm)[#strong(decision.operation) \ #decision.comment],
    [#decision.shown.replace(regex("\\S{24}"), piece => piece.text + "\u{200b}") \ #small(decision.shown_hash)],
  )))
]

== The chain
#rows((auto, auto, 1fr, auto), ("No.", "Time", "Frame", "After"), data.frames.map(frame => (
  str(frame.number),
  frame.time,
  [#frame.title \ #small(frame.details.join(linebreak()))],
  block(width: 16mm, frame.after),
)))

#for remark in data.remarks { par(text(fill: muted, remark)) }
