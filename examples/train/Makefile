# Train SCLM on image pairs, then enhance a directory with it:
#
#     make -f examples/train/Makefile -j LOW=pairs/low HIGH=pairs/high DARK=shots
#
# make cannot handle names with spaces; for those, use `lle net sclm shots --out-dir bright`.

LOW ?= low
HIGH ?= high
DARK ?= dark
BRIGHT ?= bright
STEPS ?= 3000

.DELETE_ON_ERROR:

all: $(patsubst $(DARK)/%,$(BRIGHT)/%,$(wildcard $(DARK)/*.jpg $(DARK)/*.png))

sclm.safetensors:
	lle train sclm --low $(LOW) --high $(HIGH) --steps $(STEPS) -o $@

$(BRIGHT)/%: $(DARK)/% sclm.safetensors
	@mkdir -p $(@D)
	LLE_THREADS=1 lle net sclm --weights sclm.safetensors $< -o $@
