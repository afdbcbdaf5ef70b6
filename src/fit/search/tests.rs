//! The search strategies on a quadratic function of log C and log γ.

use super::*;

struct Quadratic {
    /// C and γ.
    minimum: [f64; 2],
    evaluated: Vec<BestPoint>,
}

impl ObjectiveFunction for Quadratic {
    fn evaluate(&mut self, gamma: f64, mut costs: CostSequence) -> Result<()> {
        while let Some(c) = costs.peek() {
            let (u, v) = ((c / self.minimum[0]).ln(), (gamma / self.minimum[1]).ln());
            let objective = 0.3 + 0.02 * (u * u + 0.5 * u * v + v * v);
            self.evaluated.push(BestPoint { objective, c, gamma });
            costs.report(objective);
        }
        Ok(())
    }

    fn best(&self) -> BestPoint {
        let best = self.evaluated.iter().min_by(|a, b| a.objective.total_cmp(&b.objective));
        best.copied().unwrap_or(BestPoint { objective: f64::INFINITY, c: 1.0, gamma: 1.0 })
    }
}

fn run_search(search: &Search, minimum: [f64; 2], tunes_gamma: bool) -> Quadratic {
    let [c, gamma] = [true, tunes_gamma].map(|is_tuned| Axis { initial: 1.0, is_tuned });
    let space = SearchSpace { c, gamma, total_weight: 100.0, min_gain: 0.003 };
    let mut function = Quadratic { minimum, evaluated: Vec::new() };
    search.minimise(&space, &mut function).unwrap();
    function
}

#[test]
fn searches_end_near_the_minimum_in_any_direction() {
    for minimum in [[1.0, 1.0], [100.0, 0.1], [0.02, 12.0], [50.0, 8.0], [0.05, 0.05]] {
        let line = run_search(&Search::Auto, minimum, true);
        assert!(line.best().objective < 0.312 && line.evaluated.len() < 40, "{:?}", line.evaluated);
        let powers = run_search(&Search::Powers(PowerSearch::default()), minimum, true);
        assert!(powers.best().objective < 0.305);
    }
}

#[test]
fn fixed_gamma_is_not_changed() {
    let evaluated = run_search(&Search::Auto, [30.0, 10.0], false).evaluated;
    assert!(evaluated.len() > 3 && evaluated.iter().all(|point| point.gamma == 1.0));
}

#[test]
fn line_search_turns_back_only_after_a_first_step_without_gain() {
    for (minimum, expected) in
        [(9.0, &[1.0, 3.0, 9.0, 27.0]), (0.3, &[1.0, 3.0, 1.0 / 3.0, 1.0 / 9.0])]
    {
        let evaluated = run_search(&Search::Auto, [minimum, 1.0], false).evaluated;
        assert_eq!(evaluated.iter().map(|point| point.c).collect::<Vec<_>>(), expected);
    }
}

#[test]
fn exactly_the_given_candidates_are_evaluated() {
    let search = Search::Candidates { c: vec![4.0], lam: vec![0.01], gamma: vec![0.1, 3.0] };
    let evaluated = run_search(&search, [1.0, 1.0], true).evaluated;
    let pairs: Vec<_> = evaluated.iter().map(|point| (point.c, point.gamma)).collect();
    assert_eq!(pairs, [(0.5, 0.1), (4.0, 0.1), (0.5, 3.0), (4.0, 3.0)]);
}
