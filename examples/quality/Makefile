# Score methods on image pairs: make -f examples/quality/Makefile DATA=lol/test
# DATA contains the directories low and high. A method is a stage and its name, joined by a dot.
# The targets quality.tex and quality.csv give the same table in LaTeX and CSV.
DATA ?= .
METHODS ?= enhance net.retinexformer net.iat net.zero-dce net.sci net.sclm retinex.lime curve.he
METRICS ?= psnr,ssim

.DELETE_ON_ERROR:
.PHONY: quality.md quality.tex quality.csv

quality.md: FORM = markdown
quality.tex: FORM = latex
quality.csv: FORM = csv
quality.md quality.tex quality.csv:
	lle score $(METRICS) '$(DATA)/low' --ref '$(DATA)/high' --$(FORM) \
	    $(foreach method,$(METHODS),--chain '$(subst ., ,$(method))') > $@
	cat $@
