# The keys and their defaults are declared in the code, and `perceptron-lab sweep --help` lists them. Most may hold an
# axis: `0.1,1`, `[0.1, 1]`, `range(100)` or `logspace(-4,0,33)`. Without `experiment=...`, the sweep is the one in
# experiment/learning_rate.yaml.
defaults:
  - built_in_defaults
  - _self_
  - experiment: null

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

      == Options that are files ==

      $APP_CONFIG_GROUPS
      == Keys, with their defaults ==

      ${hydra.help.footer}
