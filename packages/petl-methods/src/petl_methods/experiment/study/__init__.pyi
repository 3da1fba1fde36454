from .grid import Job as Job
from .grid import run_jobs as run_jobs
from .plans import Candidate as Candidate
from .plans import StudyPlan as StudyPlan
from .plans import find_plan as find_plan
from .plans import folder_name as folder_name
from .plans import read_plan as read_plan
