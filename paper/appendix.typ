#import "support.typ": *

#let probe-note = [A metric has no row if it does not clearly prefer a text to another image's.]

#let appendix = [
  #set page(columns: 1)
  #set heading(numbering: "A.1", supplement: [Appendix])
  #counter(heading).update(0)

  = Details of the favouritism test <details>

  #set par(leading: 0.7em)
  The steps are for one rater and its $N$ battles, equally weighted, which must connect all models.
  The vectors $d_k$ and the matrix $G$ are those of @sandwich, and $s_k$ has 1 for both $a_k$ and $b_k$.

  + *Select the models.* A model is tested if it appears in #number("method.min-model-clusters")
    clusters, and the test needs #number("method.min-models") such models. The others remain as
    opponents. $M$ counts the tested models, and to _centre_ is to subtract the mean over them.

  + *Fit the strengths.* Fit @strengths to the human outcomes and to the rater's, which gives
    $(theta^h, e^h)$ and $(theta^r, e^r)$. If the rater has scores, pool the $2 N$ scores of both
    sides, so that a text counts once per battle, and map each to
    $Phi^(-1) (("mid-rank" - 1 slash 2) slash (2 N))$. Let $q_k$ be the value of side $a$ minus that of
    side $b$, and $gamma$ the slope of $r_k - 1 slash 2$ on $q_k$ through the origin. Fit @strengths
    to $gamma q_k$, which gives $(theta^q, e^q)$. Without scores, these equal $(theta^r, e^r)$. The
    first line uses $(theta^r, e^r)$. Steps 3 and 4 and the second line, with its $beta_0$, use
    $(theta^q, e^q)$.

  + *Check the correlation.* If the cluster sums of $e^q_k e^h_k$ have a positive mean (one-sided
    $t$ test at 0.25%), continue. Otherwise, test Pearson's correlation of $theta^q$ and $theta^h$
    over the tested models (one-sided $t$ test at 1.25%, $M - 2$ degrees of freedom). If it is
    significantly positive, skip step 4 and make the second line a _parabola_ in $theta^h$. If not,
    the rater is not tested.

  + *Rescale the human strengths.* Fit @attenuation to $e^q$ with a ridge penalty, and keep its
    residuals $epsilon_k$. With $P$ the projection on a constant and $theta^h$, and $kappa$ the mean
    of $(e^q_k)^2$ divided by the square of $#number("method.slope-prior") overline(lambda)$,
    $ A = sum_k (e^h_k)^2 s_k s_k^top, quad R = (A + kappa (I - P))^+, quad
      lambda = R sum_k e^q_k e^h_k s_k, quad
      J = G^+ sum_k (s_k^top lambda) / overline(lambda) d_k d_k^top. $
    The rescaled strengths are $J theta^h$.

  + *Form the points.* Each tested model is a point $(x_m, y_m)$ of centred strengths: from
    $(theta^h, theta^r)$ for the first line, $(J theta^h, theta^q)$ for the second, and
    $(theta^h, theta^q)$ for the parabola. Cluster $c$ has the influence $G^+ u_c$ on unscaled
    strengths, with $u_c$ formed from the residuals of that fit. By the delta method, its influence on
    $J theta^h$ is
    $ J G^+ u^h_c + 1 / overline(lambda) (G^+ sum_k (d_k^top theta^h) d_k s_k^top
      - J theta^h (2 "diag"(A)^top) / (tr A)) R sum_(k in c) epsilon_k e^h_k s_k. $
    Centre the influences. The variances $V^x_m$, $V^y_m$ and the covariance $C_m$ are their sums of
    squares and products over clusters, multiplied by
    $(t slash z)^2 (1 + 1 slash n_m) slash (1 - 1 slash M)$. Here $n_m$ is the model's effective number
    of clusters, and $t$ (with $"round"(n_m) - 1$ degrees of freedom) and $z$ are two-sided critical
    values at $0.05 slash M$. For the second line, add to $V^x_m$ the square of
    #number("method.correction-error") times the difference between $x_m$ and the centred $theta^h_m$.

  + *Fit each line without model $m$.* The prior slope $beta_0$ is the norm of the rater's residuals
    over that of $e^h$, clipped to $[0.1, 10]$. Let $f_j = 1$ for a line and $f_j = (1, x_j^2)$ for
    the parabola. Start from $beta = beta_0$, and repeat the following
    #number("method.reweighting-steps") times, with sums over the other models:
    $ v_j = max(V^y_j - 2 beta C_j + beta^2 V^x_j, #number("method.equivalence-margin")^2), quad
      w_j = 1 / v_j, quad ell_j = f_j^top (sum_i w_i f_i f_i^top)^(-1) f_j. $
    Regress $x$ and $y$ on $f$ over those models with weights $w$, and let $tilde(x)$ and $tilde(y)$
    be the residuals of all models. With $w'_j = w_j (1 - w_j ell_j)$, correct the moments for error, and
    update the slope:
    $ S = sum_j w_j tilde(x)_j^2, quad T_(x x) = max(S - sum_j w'_j V^x_j, 0), quad
      T_(x y) = sum_j w_j tilde(x)_j tilde(y)_j - sum_j w'_j C_j, $
    $ pi = T_(x x)^2 / S + 4 / beta_0^2, quad
      beta = 1 / pi max((T_(x y) T_(x x)) / S + 4 / beta_0, 0). $
    The residual of $m$ is $tilde(y)_m - beta tilde(x)_m$. It is tested as normal, with variance
    $v_m + ell_m + tilde(x)_m^2 slash pi$.

  + *Exclude outliers.* Each line selects its own. If the largest absolute standardised residual of
    a retained model exceeds $z$, and more than $max(M slash 2, 2)$ models would remain, exclude that
    model from the line's fits and repeat step 6. An excluded model still gets a residual.

  + *Decide.* Combine the two lines' $p$-values by @combined. The interval is the hull of the first
    line's 95% interval and the second's at level $0.05 slash M$. The estimate and the interval are
    clipped so that $W_m (r)$ minus the favouritism lies in $[0, 1]$. A model is not flagged if its
    bias $B_m$ has the opposite sign and is significant, by a two-sided $z$ test at 5% on the mean of
    its battles' differences in outcome, with a cluster-robust standard error.

  = Checks of the tests

  *The permutation null.* A rater's scores are converted to normal quantiles, and regressed within
  inputs on each text's human win rate. A run permutes the residuals among the texts of each input,
  adds them back to the fitted values, and applies both tests. For power, one model's scores also
  gain a constant that is worth #number("method.bonus") points of win rate. The runs cycle through
  the study's testable raters and its models, and one in which favouritism is not tested does not
  count toward its rates.

  #let get-design(scenario, size) = number("method." + scenario + "." + size)
  #let get-arena(key) = number("method.arena-" + key)
  *Simulated arenas.* A caption's quality is its model's strength plus standard normal noise. A voter
  sees each quality with normal noise of standard deviation #get-arena("voter-noise"), and calls a
  tie if the difference is under #get-arena("tie-margin"). A blind metric's noise is
  #get-arena("metric-noise") (_equal_) or #get-arena("sharp-noise") (_little_), is doubled for one
  model, or _alternates_ between larger and smaller by model; under _saturation_, the quality that it
  sees has a ceiling. The rater with _random outcomes_ copies the vote with probability
  #get-arena("judge-fidelity"), and otherwise picks a side at random. A _favourite_ gains
  #number("method.bonus") points of win rate.

  The first scenario#see("general/calibration") has #get-design("even strengths", "models") models
  with evenly spaced strengths within ±#get-design("even strengths", "top-strength"), and
  #get-design("even strengths", "battles") battles on #get-design("even strengths", "images") images.
  The others have strengths in tight groups; eight models and #get-design("eight models", "battles")
  battles; five models and #get-design("five models", "battles") battles on
  #get-design("five models", "images") images; only #get-design("20 battles an image", "images")
  images; or similar models drawn more often, with inverse-probability weights. The rows on false
  flags and favourites measure the favouritism test's level and power. The later rows measure the
  coverage of intervals, the level of the paired test on two equally accurate metrics, and the power
  and level of a regression that tests for a length bias.
  #claim("f01-false-alarms", auto, marked: false, e => [Each scenario has #e("runs") runs.])
  #claim("f01-length-effect", auto, e => [
    The later rows use #e("runs") of them. The regression falsely finds a length bias in up to
    #e("worst")% of these, against a target of 7%; no result in the main text uses it.])

  = Further tables and figures

  The project's notebooks have every table and figure for every study. Besides the studies of the
  main text, the comparison per caption#see("general/across") uses Flickr8k @hodosh2013, Nebula
  @matsuda2024, SugarCrepe @hsieh2023, HAT @petryk2024 and FaithScore @jing2024.

  #{
    row(sheet("general/calibration", bare: true, says: [
      The percentage of simulated studies with each outcome. A blind rater treats all models alike,
      so to flag any model is a false positive. Here a “judge” is a rater tested from its verdicts
      alone; the vision judges of the main text have scores, and are tested as metrics are.
      “Covered” means that the 95% interval contained the true value. A corrected win rate combines
      some votes with a metric's outcomes. The last row ignores clusters, for comparison.]))
  }
  #row(plot("general/opera_sizes", says: probe-note))
  #row(sheet("general/table_2", bare: has("caparena/bias")))
  #row(plot("general/across"))
  #row(sheet("caparena/tier_agreement"))
  #row(sheet("caparena/mean_scores", bare: true))

  // Studies that the user has added, or added a metric to.
  #for (name, study) in studies {
    if built(name) and (not study.built_in or study.own != ()) {
      if name not in ("caparena", "thumb") {
        heading(study.title)
        describe(name)
        results(name)
      }
    }
  }
]
