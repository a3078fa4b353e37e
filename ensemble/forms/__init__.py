"""The few forms in which fitted learners are stored, scored and kept learning.

A form is arrays and one kernel. `run(z, rows, labels, outputs, head)` follows a tape over the rows of
`z`: a step with no label writes the form's heads into `outputs[row, head:]`, and a step with a label
learns. Heads are one model at several speeds of adaptation, steadiest first. A tape with no labels
changes nothing.
"""

from ensemble.forms.affine import Affine
from ensemble.forms.dense import Dense
from ensemble.forms.neighbours import Neighbours
from ensemble.forms.sequence import Sequence
from ensemble.forms.trees import Trees

Form = Affine | Dense | Neighbours | Sequence | Trees
