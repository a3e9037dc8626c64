"""The mathematics: NumPy in and out, with no knowledge of mail or Redis.

`bayes` scores, `fitting` refits, `belief` weighs reports and `calibration` sets the spam threshold. Unlabeled mail goes
through one of two Gibbs passes: `spam_gibbs` or `router_gibbs`. `quality` and `audit` measure precision and recall.
`textbook`, `information` and `clusters` are the toolbox's methods.
"""
