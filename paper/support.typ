// What the prose may use. It all comes from generated/ and figures/, which the pipeline writes.
#let contents = json("generated/contents.json")
#let numbers = json("generated/numbers.json")
#let claims = json("generated/claims.json")
#let studies = contents.studies
#let stored = "stored, not rebuilt here"
#let built(name) = name in studies and studies.at(name).state != "not built"

#let layout-paper(title, authors, columns: 1, body) = {
  set document(title: title, author: authors, date: none)
  set page(paper: "a4", margin: (x: 1.85cm, y: 2.1cm), columns: columns, numbering: "1")
  set std.columns(gutter: 0.6cm)
  set text(font: "Libertinus Serif", size: 10pt, lang: "en", region: "gb")
  set par(justify: true, leading: 0.55em, spacing: 0.9em)
  set heading(numbering: "1.1")
  show heading.where(level: 1): set text(size: 11.5pt)
  show heading.where(level: 2): set text(size: 10pt)
  // A long name may break anywhere.
  show regex("[\\w.-]{30,}"): name => name.text.clusters().join(h(0pt))
  show figure: set block(spacing: 1.4em)
  show figure.caption: it => block(width: 100%, align(left, text(size: 8.5pt, it)))
  show figure.where(kind: table): set figure.caption(position: top)
  place(top + center, float: true, scope: "parent", clearance: 2em, {
    set par(justify: false)
    text(size: 16pt, strong(title))
    parbreak()
    authors.join(", ")
  })
  body
}

// Claims

#let number(key) = {
  assert(key in numbers, message: "the prose uses the unknown key " + key)
  numbers.at(key)
}

#let get-claim(id) = {
  let record = claims.find(claim => claim.id == id)
  assert(record != none, message: "the prose cites the unknown claim " + id)
  record
}

#let checked(..ids) = ids.pos().all(id => get-claim(id).status != "not checked")

// The claim's number, for `capaudit claims`.
#let badge(id) = super(text(fill: rgb("#005c8f"), id.split("-").first()))

// A sentence that is true only while the claim has this status. If the claim cannot be checked
// the sentence is omitted, and under any other status the build fails. `sentence` is given a
// function from the key of a piece of evidence to its number. `auto` accepts any status.
#let claim(id, status, sentence, marked: true) = if checked(id) {
  let actual = get-claim(id).status
  if status not in (auto, actual) {
    panic("claim " + id + " is now " + actual + ", but the prose says " + status)
  }
  sentence(key => number(id + "." + key))
  if marked { badge(id) }
}

// A sentence that holds under any status, since it prints the status.
#let status(id) = [#get-claim(id).status#badge(id)]

// Tables and figures, by `study/name`. Users' names arrive as strings, which Typst never reads
// as markup.

#let has-table(key) = key in contents.tables or key in contents.inline_tables
#let has(key) = key in contents.figures or has-table(key)
#let get-name(key) = key.split("/").last()

// `kind` is "tables" or "figures". `contents` names the directory of the analysis's record.
#let read-record(kind, key) = {
  json("/" + contents.at(kind).at(key) + "/record.json").at(kind).at(get-name(key))
}
#let tag(key) = label(key.replace("/", ":"))

#let format-caption(key, record, body) = {
  let study = studies.at(key.split("/").first(), default: none)
  let prefix = if study != none and studies.len() > 1 [#study.title: ]
  [#strong[#prefix#record.title.] #body]
  if study != none and study.state == stored [ Results are #stored.]
}

#let ruled(header, rows, columns: auto, keys: 1) = table(
  columns: if columns == auto { header.len() } else { columns },
  align: (x, y) => if y == 0 { bottom } else { top } + if x < keys { left } else { right },
  stroke: none,
  inset: (x: 0.4em, y: 0.26em),
  table.hline(stroke: 0.8pt),
  table.header(..header.map(strong), table.hline(stroke: 0.4pt)),
  ..rows.flatten(),
  table.hline(stroke: 0.8pt),
)

// A `bare` table has no intervals, letters or notes on them. `says` replaces the caption.
// In a `grouped` table, each value of the first column becomes a subheading. A `split` table has
// one part for each set of columns that its rows fill.
#let sheet(key, bare: false, grouped: false, split: false, says: none) = if has-table(key) {
  let record = if key in contents.tables { read-record("tables", key) } else {
    contents.inline_tables.at(key)
  }
  let format-cell((index, fields)) = {
    let (interval, mark) = (fields.interval, fields.mark)
    if fields.strong { strong(fields.text) } else { fields.text }
    // The only mark in a key column is that of the user's rater.
    if mark != "" { if index < record.keys { super("(ours)") } else if not bare { super(mark) } }
    if interval != "" and not bare [ #box(text(size: 0.8em, fill: luma(90), interval))]
  }
  let skipped-count = int(grouped)
  let has-intervals = not bare and record.rows.any(row => row.any(cell => cell.interval != ""))
  let indices = range(skipped-count, record.header.len())
  let list-columns(row) = indices.filter(index => not split or row.at(index).text != "–")
  let format-part(columns) = {
    let rows = record.rows.filter(row => list-columns(row) == columns)
    let format-row(row) = columns.map(index => format-cell((index, row.at(index))))
    let format-group(title) = (
      table.hline(stroke: 0.3pt + luma(150)),
      table.cell(colspan: columns.len(), align: left, strong(emph(title))),
      rows.filter(row => row.first().text == title).map(format-row),
    )
    let cells = if grouped {
      rows.map(row => row.first().text).dedup().map(format-group)
    } else { rows.map(format-row) }
    // Numbers line up on the right, unless intervals of varied length follow them.
    let key-count = if has-intervals { columns.len() } else { record.keys - skipped-count }
    ruled(columns.map(index => record.header.at(index)), cells, keys: key-count)
  }
  let grid = record.rows.map(list-columns).dedup().map(format-part).join()
  let notes = if bare { record.legend } else { record.notes }
  show figure: set block(breakable: record.rows.len() > 40)
  [#figure(
      layout(space => {
        set par(justify: false)
        let scale = space.width / measure(text(size: 8pt, grid)).width
        text(size: 8pt * calc.clamp(scale - 0.01, 0.85, 1), hyphenate: false, grid)
        if notes.len() > 0 {
          block(width: 100%, above: 0.7em, align(left, text(7pt, luma(70), notes.join(" "))))
        }
      }),
      kind: table,
      caption: format-caption(key, record, if says == none { record.caption } else { says }),
    )#tag(key)]
}

// `says` extends the caption.
#let plot(key, says: none) = if key in contents.figures {
  let record = read-record("figures", key)
  let path = "/" + contents.figures.at(key) + "/" + get-name(key) + ".pdf"
  let draw-image(width) = image(path, width: width, alt: record.title)
  [#figure(
      layout(space => {
        let width = calc.min(record.inches * 1in, space.width)
        draw-image(width * calc.min(1, 21cm / measure(draw-image(width)).height))
      }),
      kind: image,
      caption: format-caption(key, record, [#record.caption #says]),
    )#tag(key)]
}

// One table or figure or two side by side, of those that exist.
#let row(..items, widths: (1fr, 1fr)) = {
  let cells = items.pos().filter(cell => cell != none)
  if cells.len() == 1 { cells.first() } else if cells.len() > 1 {
    grid(columns: widths, gutter: 0.6cm, align: top, ..cells)
  }
}

// Floats span the page, since Typst may print those of one column over each other.
#let float(..items, side: top) = if row(..items) != none {
  place(side, float: true, scope: "parent", row(..items))
}

// A reference that vanishes if the paper does not show the table or figure.
#let see(..keys) = context {
  let shown = keys.pos().map(tag).filter(name => query(name).len() > 0)
  if shown.len() > 0 [ (#shown.map(name => ref(name)).join(", "))]
}

// A study in the words of its analyses

#let finding(name, ..analyses) = for analysis in analyses.pos() {
  for line in studies.at(name).findings.at(analysis, default: "").split("\n") {
    line + " "
  }
  parbreak()
}

#let describe(name) = {
  let study = studies.at(name)
  if study.simulated [*Its votes are simulated.* ]
  if study.credit != "" [Source: #study.credit. ]
  for note in study.notes [#note ]
  finding(name, "data")
}

// The settings in the signature of the study `name`, in words.
#let describe-protocol(name) = {
  let protocol = studies.at(name).protocol
  let threshold = [A rater ties if its two scores are equal or differ by less than a threshold,
    which is set to make its ties as frequent as human ties]
  (
    cross-fitted: [#threshold. The threshold is cross-fitted over #number("method.folds") folds of
      clusters, so no battle informs its own threshold.],
    in-sample: [#threshold and is fitted in sample.],
    exact: [A rater ties only if its two scores are equal.],
  ).at(protocol.ties)
  (
    leaked: [ Human captions that are among their own references are excluded.],
    all: [ Battles with a human caption are excluded.],
    "none": [],
  ).at(protocol.exclude-humans)
  if protocol.rating == "elo" [ Models are ranked by online Elo] else [
    Models are ranked by Bradley-Terry ratings @bradley1952]
  if protocol.golden != "fitted" [, against a fixed human order]
  if protocol.unit == "row" [. Intervals are 95%, from #protocol.rounds resamples of single battles.
  ] else [. Intervals are 95%, from #protocol.rounds rounds of a Bayesian bootstrap
    @rubin1981 over clusters.]
}

// A part for each question that the study's data can answer.
#let results(name) = {
  let show-item(render, item) = render(name + "/" + item)
  let part(title, analyses, ..items) = {
    if analyses.any(analysis => analysis in studies.at(name).findings) {
      heading(level: 2, title)
      finding(name, ..analyses)
      items.pos().join()
    }
  }
  part([How human votes rank the models], ("ranking",), show-item(sheet, "leaderboard"))
  part(
    [Which metric agrees with human votes?],
    ("agreement", "model_agreement"),
    show-item(sheet, "headline"),
    show-item(sheet, "tier_agreement"),
  )
  part(
    [Whom does each metric favour?],
    ("bias", "causes"),
    show-item(sheet, "reversals"),
    show-item(plot, "bias"),
    show-item(plot, "worked"),
  )
  part([Agreement with ratings], ("ratings",), show-item(sheet, "ratings"))
  part([Scores of whole models], ("model_scores",), show-item(sheet, "model_scores"))
  part([The metrics' scores], ("scores",), show-item(sheet, "mean_scores"))
}

#let build-notice(expected: ()) = {
  let list-studies(state) = studies.keys().filter(name => studies.at(name).state == state)
  let parts = (
    ("Not built, for lack of data: ", list-studies("not built").filter(name => name not in expected)),
    ("Stored, not rebuilt here: ", list-studies(stored)),
    ("Metrics left out, because they could not be computed here: ", contents.left_out),
  ).filter(part => part.at(1).len() > 0)
  if parts.len() > 0 {
    block(fill: luma(244), inset: 6pt, width: 100%, text(size: 8.5pt)[
      *About this build.* #parts.map(((prefix, names)) => prefix + names.join(", ") + ".").join(" ")
    ])
  }
}
