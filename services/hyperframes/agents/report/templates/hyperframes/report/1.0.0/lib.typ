// The built-in layout, and the parts of it that a project's templates/report.typ may import.

#import "blocks.typ": figures, ink, muted, show-block, small, tones, wrap

#let data = json(bytes(sys.inputs.report))
#let summary = json(bytes(sys.inputs.summary))
#let blue = rgb("#1f5aa6")

// Wraps every template: the metadata, fonts, marks and frame id do not depend on its author.
#let stamp(body) = {
  // No text of a user's goes in the metadata, so a search of the file finds this frame id and no other.
  set document(title: data.title, keywords: ("hyperframes:frame_id=" + data.frame_id,))
  set text(font: ("Noto Sans", "Noto Sans CJK SC"), lang: data.language, size: 9pt, fill: ink)
  set page(paper: "a4", foreground: {
    [#metadata(none) <stamped>]
    place(bottom + left, dx: 18mm, dy: -11mm, text(size: 7pt, fill: muted)[#data.frame_label #h(3pt) #data.frame_id])
    if data.marks.len() > 0 {
      place(top + left, block(width: 100%, fill: rgb("#ffd873"), inset: (x: 18mm, y: 7pt), {
        set text(size: 8pt, fill: ink)
        data.marks.map(mark => [*#mark.label* #h(5pt) #mark.value]).join(linebreak())
      }))
    }
  })
  context assert(
    query(<stamped>).len() >= counter(page).final().first(),
    message: "the page's foreground holds the audit ID and the marks; use its background, header or footer",
  )
  body
}

// Whether a block is sure to fit on one page, and so can be kept whole. Measuring it would lay it out twice.
#let is-short(item) = {
  let lines = item.at("rows", default: ()).map(row => row.cells.first() + row.detail)
  lines += item.at("facts", default: ()).map(fact => fact.value)
  item.kind != "notes" and lines.len() <= 14 and lines.map(str.len).sum(default: 0) <= 500
}

#let section(part, accent: blue) = {
  block(sticky: true, above: 21pt, below: 10pt, grid(
    columns: (auto, 1fr), column-gutter: 12pt, align: (bottom, bottom + right),
    heading(part.title), small(part.caption),
  ))
  for item in part.blocks {
    block(below: 13pt, breakable: not is-short(item), sticky: item.kind == "figures", show-block(item, accent))
  }
}

#let masthead(accent, logo) = block(
  width: 100%, fill: accent.darken(52%), outset: (x: 18mm, top: 18mm), inset: (bottom: 8mm), below: 16pt,
  grid(
    columns: (1fr, auto), column-gutter: 12pt, align: (left, right + horizon),
    stack(
      spacing: 11pt,
      text(size: 22pt, weight: 650, fill: white, wrap(data.title)),
      text(size: 10.5pt, fill: accent.lighten(82%), wrap(data.subtitle)),
      text(size: 8pt, fill: accent.lighten(62%), data.prepared),
    ),
    logo,
  ),
)

#let report(accent: blue, logo: none, paper: "a4", omit: ()) = {
  set page(
    paper: paper,
    margin: (x: 18mm, top: 18mm, bottom: 21mm),
    background: place(bottom + right, dx: -18mm, dy: -11mm, text(
      size: 7pt, fill: muted, context counter(page).display("1 / 1", both: true),
    )),
  )
  set text(number-width: "tabular")
  set par(leading: 0.6em)
  show heading: set text(size: 12pt, weight: 650, fill: accent.darken(45%))
  masthead(accent, logo)
  figures(data.figures, size: 17pt)
  for part in data.sections.filter(part => part.id not in omit) {
    // An appendix of about a page gets one to itself.
    if part.id.ends-with("appendix") and part.blocks.first().rows.len() in range(36, 55) { pagebreak(weak: true) }
    section(part, accent: accent)
  }
}
