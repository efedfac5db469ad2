// The BLIM on distinct patterns, with the states summed out by two matrix products. It is a peer in the benchmarks.
data {
  int<lower=1> n_items;
  int<lower=1> n_states;
  int<lower=1> n_patterns;
  matrix[n_items, n_states] mastered;
  matrix[n_patterns, n_items] answers;
  vector[n_patterns] counts;
}
transformed data {
  matrix[n_states, n_items] mastered_by_state = mastered';
  row_vector[n_items] right = counts' * answers;
}
parameters {
  vector<lower=0, upper=1>[n_items] eta;
  vector<lower=0, upper=1 - eta>[n_items] beta;
  simplex[n_states] pi;
}
model {
  // Each state's likelihood is taken relative to that of a person who masters nothing.
  vector[n_items] guess_odds = logit(eta);
  vector[n_states] if_all_wrong = pi .* exp(mastered_by_state * (log(beta) - log1m(eta)));
  matrix[n_patterns, n_states] if_right = exp(answers * diag_pre_multiply(-logit(beta) - guess_odds, mastered));
  target += dot_product(counts, log(if_right * if_all_wrong)) + right * guess_odds + sum(counts) * sum(log1m(eta));
  eta ~ beta(1, 3);
  beta ~ beta(1, 3);
}
