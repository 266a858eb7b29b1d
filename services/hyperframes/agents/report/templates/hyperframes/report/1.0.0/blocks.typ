// The kinds of block that a section holds. Every string is shown as text and none is evaluated.

#let ink = rgb("#17212f")
#let muted = rgb("#5d6979")
#let rule = rgb("#e1e6ec")
#let wash = rgb("#f4f6f9")
#let tones = (good: rgb("#17795a"), warning: rgb("#b26a00"), bad: rgb("#b93a32"))
#let second = rgb("#3aa896")

#let column-word = regex("[^\s\p{Han}/-]{22,}")
#let line-word = regex("[^\s\p{Han}/-]{65,}")

// Lets a word that is too long for its column break. Others are left alone, so they can be copied whole.
#let wrap(string, long: column-word) = string.replace(
  long, word => word.text.clusters().chunks(6).map(array.join).join("\u{200b}"),
)

#let small(body) = text(size: 7.5pt, fill: muted, body)

#let figures(items, size: 12.5pt) = layout(space => {
  let width = (space.width + 8pt) / items.len() - 8pt - 20pt
  let value(item, size) = text(size: size, weight: 650, fill: tones.at(item.tone, default: ink), item.value)
  // All the values shrink together until the longest fits.
  let widest = calc.max(..items.map(item => measure(value(item, size)).width))
  let size = size * calc.min(1, 0.99 * width / widest)
  grid(
    columns: (1fr,) * items.len(), column-gutter: 8pt, fill: wash, inset: (x: 10pt, y: 11pt),
    ..items.map(item => stack(
      spacing: 8pt,
      text(size: 8pt, weight: 500, fill: muted, item.label),
      value(item, size),
      ..if item.note != "" { (small(item.note),) },
    )),
  )
})

#let bar(shape, colour) = if shape != none {
  box(width: 100%, height: 6.5pt, place(
    dx: shape.start * 100%,
    rect(
      width: shape.length * 100% + 0.4pt, height: 6.5pt, radius: 1pt,
      fill: if shape.negative { second } else { colour },
    ),
  ))
}

#let data-table(data, colour) = {
  let with-bar(cells, extra) = if data.bars { (cells.first(), extra, ..cells.slice(1)) } else { cells }
  let row(row) = {
    let cells = row.cells.zip(data.columns).map(((cell, column)) => if column.numeric { cell } else { wrap(cell) })
    if row.detail != "" { cells.first() = [#cells.first() \ #small(wrap(row.detail))] }
    if row.style == "total" { cells = cells.map(text.with(weight: 650)) }
    if row.style == "rest" { cells = cells.map(text.with(fill: muted)) }
    if row.style == "total" { (table.hline(stroke: 0.6pt + ink),) }
    with-bar(cells, bar(row.bar, colour))
  }
  let aligns = with-bar(data.columns.map(column => if column.numeric { right } else { left }), left)
  let padding = if data.rows.len() > 10 and not data.bars { 3.4pt } else { 4.7pt }
  let bar-width = if data.columns.len() > 4 { 17% } else { 27% }
  set text(size: 8.5pt)
  set table.cell(breakable: false)
  table(
    columns: with-bar(data.columns.map(column => if column.numeric { auto } else { 1fr }), bar-width),
    align: aligns.map(side => side + horizon),
    inset: (x, _) => (left: if x == 0 { 0pt } else { 14pt }, right: 0pt, y: padding),
    stroke: (_, y) => if y == 0 { (bottom: 0.6pt + ink) } else if y > 1 { (top: 0.4pt + rule) },
    table.header(..with-bar(data.columns.map(column => small(text(weight: 600, column.label))), none)),
    ..data.rows.map(row).flatten(),
  )
}

#let chart(data, colour) = block(breakable: false, layout(space => {
  let (height, margin) = (96pt, 36pt)
  let colours = (colour, second)
  let slot = (space.width - margin) / data.groups.len()
  let width = calc.min(40pt, slot * 0.76 / data.series.len())
  let every = calc.ceil(if text.lang == "zh" { 52pt } else { 37pt } / slot)
  let centred(x, y, body) = place(dx: x - 40pt, dy: y, box(width: 80pt, align(center, body)))
  if data.series.len() > 1 {
    let key((name, colour)) = [#box(square(size: 6pt, radius: 1pt, fill: colour)) #small(name)]
    align(right, data.series.zip(colours).map(key).join(h(12pt)))
  } else { v(6pt) }
  block(width: 100%, height: height + 16pt, above: 12pt, {
    for tick in data.ticks {
      let y = height * (1 - tick.at)
      place(dx: margin, dy: y, line(length: space.width - margin, stroke: 0.4pt + rule))
      place(dy: y - 2.7pt, box(width: margin - 6pt, align(right, small(box(tick.label)))))
    }
    for (index, group) in data.groups.enumerate() {
      let middle = margin + slot * (index + 0.5)
      let present = group.at("values").enumerate().filter(((_, value)) => value.short != "")
      for (index, (series, value)) in present.enumerate() {
        let x = middle + width * (index - present.len() / 2)
        let top = height * (1 - value.bar.start - value.bar.length)
        let fill = colours.at(series)
        place(dx: x + width * 0.04, dy: top, rect(width: width * 0.92, height: height * value.bar.length, fill: fill))
        if width > 26pt or slot / present.len() > 30pt {
          centred(x + width / 2, top - 10pt, box(fill: white, outset: 1.5pt, text(size: 7pt, value.short)))
        }
      }
      if calc.rem(index, every) == 0 { centred(middle, height + 7pt, small(group.label)) }
    }
  })
}))

// A line must not end between an amount's minus sign and its digits.
#let negative-amount = regex("\B-[^\s\d]{1,4}\u{a0}?\d[\d,.]{0,30}")

#let notes(items, colour) = grid(
  columns: (12pt, 1fr), row-gutter: 8pt,
  ..items.map(note => (
    pad(top: 1.2pt, circle(radius: 2.1pt, fill: tones.at(note.tone, default: colour))),
    {
      show negative-amount: box
      wrap(note.text, long: line-word)
    },
  )).flatten(),
)

#let facts(items) = {
  set text(size: 8.5pt)
  grid(
    columns: (20%, 1fr), inset: (y: 4.5pt, right: 8pt), stroke: (_, y) => (top: if y > 0 { 0.4pt + rule }),
    ..items.enumerate().map(((index, fact)) => (
      if index == 0 { text(weight: 650, fact.label) } else { text(fill: muted, fact.label) },
      wrap(fact.value, long: line-word),
    )).flatten(),
  )
}

#let show-block(data, colour) = {
  if data.kind == "table" { data-table(data, colour) }
  if data.kind == "chart" { chart(data, colour) }
  if data.kind == "figures" { figures(data.figures) }
  if data.kind == "notes" { notes(data.notes, colour) }
  if data.kind == "facts" { facts(data.facts) }
}
