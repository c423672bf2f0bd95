# Every key, with its default. Any key above `device` may hold an axis: `0.1,1`, `[0.1, 1]`, `range(100)` or
# `logspace(-4,0,33)`. Without `experiment=...`, the sweep is the one in experiment/learning_rate.yaml.
defaults:
  - dataset: iris
  - rule: perceptron
  - optimizer: sgd
  - penalty: none
  - init: normal
  - schedule: constant
  - _self_
  - experiment: null

dataset:            # these go with every dataset
  expand: null      # polynomial, (gamma x.y + 1)^degree, or rbf, exp(-gamma |x - y|^2)
  degree: 2
  gamma: null       # 1 / features

lr: 0.1
seed: 0
max_epochs: 1000
max_steps: null     # budgets that may end a run inside an epoch
max_updates: null
fit_bias: true
order: shuffled     # shuffled, shuffled_once, fixed or random
stop: auto          # auto, clean_epoch, loss_gap, separated, small_step, patience or never
tol: 1.0e-3
hold: auto          # the epochs in a row that must pass the stop test; auto is 5 for loss_gap, or else 1
patience: 5         # for stop=patience: the epochs without a better validation error
divergence: 1.0e+12 # a run has diverged when its loss has grown by this factor
batch_size: 1       # a count, or full
reduction: mean     # mean or sum
last_batch: equal   # equal (divide a short batch by batch_size) or own_mean (by its own size)
keep: last          # last, average, pocket or best_validation
pocket_every: epoch # epoch or update
class_weight: null  # or balanced
history_every: epoch # epoch, a count of steps, or log
dtype: float64      # float64 or float32

device: auto        # auto, cpu, cuda or cuda:N
threads: null       # null: every core that this process may use
shards: 1
save_weights: true
history_seeds: 8

# Values and axes under their command-line names, such as `rule: perceptron,delta` or `init.scale: 0.01,1`.
sweep: {}

# Values of your own for `${...}` to look up, as in `lr: ${vars.rate.${rule.name}}`.
vars: {}

hydra:
  run:
    dir: outputs/${now:%Y-%m-%d_%H-%M-%S}
  sweep:
    dir: outputs/${now:%Y-%m-%d_%H-%M-%S_%f}
  help:
    template: |
      perceptron_lab: batch experiments on perceptrons

      Usage: python -m perceptron_lab COMMAND

        sweep [KEY=VALUES ...]   train a grid of perceptrons; with no keys, a learning-rate study on Iris
        sweep --from DIR [...]   run a folder's sweep again, with changes
        resume DIR               finish a sweep that was interrupted
        report DIR               rebuild a sweep's figures, page and TensorBoard logs
        predict DIR FILE         write the best setting's predictions for a file's rows
        report DIR DIR ...       set sweeps side by side
        reproduce [STUDY ...]    check the published results
        trace [KEY=VALUE ...]    show one perceptron's training, step by step

      A key takes one value or an axis: a,b,c or "range(1000)" or "logspace(-4,0,33)". For example:

        python -m perceptron_lab sweep dataset=iris,teacher rule=delta "lr=logspace(-4,0,33)" "seed=range(1000)"

      hydra.run.dir=DIR names the output folder. --cfg job prints the config instead of training.
      --config-dir and --config-name choose your own configs, and --hydra-help lists Hydra's other flags.

      == Options ==

      $APP_CONFIG_GROUPS
      == Keys ==

      $CONFIG
