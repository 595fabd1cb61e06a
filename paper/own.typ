// A paper on the studies in params.yaml, for you to write in. `dvc repro` typesets it.
// Type no result: `#finding("STUDY", "bias")` prints an analysis's finding, `#sheet("STUDY/NAME")`
// a table, `#plot("STUDY/NAME")` a figure, and `#see("STUDY/NAME")` refers to either. The names are
// those of the files in figures/STUDY/.
#import "support.typ": *

#let names = studies.keys().filter(built)
#let title = if studies.len() == 1 { studies.values().first().title } else {
  "Caption metrics against human judgments"
}
#let authors = ()
#show: layout-paper.with(title, authors)

#build-notice()

#if names.len() > 0 [
  #heading(numbering: none)[Summary]

  #for name in names {
    if names.len() > 1 [*#studies.at(name).title.* ]
    finding(name, if "summary" in studies.at(name).findings { "summary" } else { "ranking" })
  }

  // = Introduction
  // Say here what you ask and why. Cite a work as @kasai2022, add yours to references.yml, and
  // end the paper with #bibliography("references.yml").

  = Data and method

  #for name in names {
    if names.len() > 1 [*#studies.at(name).title.* ]
    describe(name)
  }

  #let has-run(analysis) = names.any(name => analysis in studies.at(name).findings)
  #if has-run("ranking") [
    A _battle_ compares two captions of one image, and a vote selects the better one or a tie.
    A model's _win rate_ is the share of its battles that it wins, with a tie counted as 0.5.]
  #if has-run("agreement") [
    A metric's verdict goes to the higher score, or is a tie if the scores are close. _Agreement_
    is the share of verdicts that equal the vote.]
  #if has-run("bias") [
    A model's _bias_ is its win rate under the metric minus its win rate under human votes. Noise
    alone pulls win rates toward one half, so only the bias beyond that counts as _favouritism_.]
  Intervals are 95%. Differences are tested with paired tests, under Holm's correction for multiple
  comparisons.

  #for name in names [
    = #if names.len() > 1 { studies.at(name).title } else [Results]
    #results(name)
  ]

  #heading(numbering: none)[Reproducibility]

  The results were computed with capaudit, under these settings.
  #for name in names {
    set par(justify: false)
    let settings = studies.at(name).signature.replace("|", " | ")
    block(text(size: 7.5pt, fill: luma(70))[#name: #settings])
  }
]
