package main

import (
	"errors"
	"fmt"
	"html"
	"math"
	"os"
	"slices"
	"strings"
)

// The plot's geometry, in pixels.
const (
	plotColumns             = 3
	panelWidth, panelHeight = 250, 160
	gapX, gapY              = 56, 62
	headerHeight            = 92
)

// Okabe and Ito's colours, which readers who are colour-blind can tell apart.
var palette = []string{"#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"}

// plot draws a panel for each kind of work: the ratio against the size, both on logarithmic scales.
type plot struct {
	svg       strings.Builder
	res       *results
	subject   *contestant
	sizes     []int
	ranks     []int
	low, high float64 // the base-2 logarithms of the ratios at a panel's bottom and top
}

func (res *results) writePlot(path string) error {
	ours, peers := res.sides()
	all := res.series()
	if ours == nil || peers == nil || all == nil {
		return errors.New("the plot needs gorun, a peer, and ping-pong or a collective")
	}
	p := plot{res: res, subject: ours[0], sizes: sizesOf(all), low: -1, high: 2}
	var works []string
	for _, r := range slices.Concat(all...) {
		if !slices.Contains(works, r.work()) {
			works = append(works, r.work())
		}
		if !slices.Contains(p.ranks, r.Ranks) {
			p.ranks = append(p.ranks, r.Ranks)
		}
		if y := p.logRatio(r); !math.IsNaN(y) {
			p.low, p.high = min(p.low, math.Floor(y)), max(p.high, math.Ceil(y))
		}
	}

	width := plotColumns*(panelWidth+gapX) + gapX/2
	height := headerHeight + (len(works)+plotColumns-1)/plotColumns*(panelHeight+gapY)
	p.addf(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" width="%[1]d" height="%[2]d" font-family="sans-serif" font-size="11">`, width, height)
	p.addf(`<rect width="100%%" height="100%%" fill="white"/>`)
	p.header()
	for i, work := range works {
		p.addf(`<g transform="translate(%d %d)">`, gapX+i%plotColumns*(panelWidth+gapX), headerHeight+20+i/plotColumns*(panelHeight+gapY))
		p.axes(work)
		for _, s := range all {
			if s[0].work() == work {
				p.curve(s)
			}
		}
		p.addf(`</g>`)
	}
	p.addf(`</svg>`)
	return os.WriteFile(path, []byte(p.svg.String()), 0o644)
}

func (p *plot) addf(format string, args ...any) { fmt.Fprintf(&p.svg, format+"\n", args...) }

func (p *plot) logRatio(r row) float64 {
	y := math.Log2(p.res.ratio(p.subject, r))
	if math.IsInf(y, 0) {
		return math.NaN()
	}
	return y
}

func (p *plot) x(bytes int) float64 {
	first, last := float64(p.sizes[0]), float64(p.sizes[len(p.sizes)-1])
	if first == last {
		return panelWidth / 2
	}
	return panelWidth * math.Log2(float64(bytes)/first) / math.Log2(last/first)
}

func (p *plot) y(logRatio float64) float64 {
	return panelHeight * (p.high - logRatio) / (p.high - p.low)
}

func (p *plot) colour(ranks int) string { return palette[slices.Index(p.ranks, ranks)%len(palette)] }

func (p *plot) header() {
	p.addf(`<text x="%d" y="26" font-size="16" font-weight="bold">gorun's speed over the faster of Open MPI and MPICH, by size in bytes</text>`, gapX)
	p.addf(`<text x="%d" y="46" fill="#555">%s. Above the black line gorun is faster. Dashed: input rewritten before each call.</text>`,
		gapX, html.EscapeString(fmt.Sprintf("%s, %d CPUs", p.res.Machine.Model, p.res.Machine.CPUs)))
	for i, ranks := range p.ranks {
		x := gapX + 100*i
		p.addf(`<path d="M%d 66h22" stroke="%s" stroke-width="2"/><text x="%d" y="70">%d ranks</text>`, x, p.colour(ranks), x+28, ranks)
	}
}

func (p *plot) axes(title string) {
	p.addf(`<text y="-9" font-size="13" font-weight="bold">%s</text>`, html.EscapeString(title))
	for exponent := p.low; exponent <= p.high; exponent++ {
		stroke, label := "#ddd", fmt.Sprintf("%g×", math.Exp2(exponent))
		if exponent < 0 {
			label = fmt.Sprintf("1/%g", math.Exp2(-exponent))
		}
		if exponent == 0 {
			stroke = "black"
		}
		p.addf(`<path d="M0 %.1fh%d" stroke="%s"/><text x="-8" y="%.1f" text-anchor="end">%s</text>`,
			p.y(exponent), panelWidth, stroke, p.y(exponent)+4, label)
	}
	short := strings.NewReplacer(" B", "", " KiB", "K", " MiB", "M")
	for _, size := range p.sizes {
		p.addf(`<text x="%.1f" y="%d" text-anchor="middle" font-size="9">%s</text>`, p.x(size), panelHeight+15, short.Replace(formatSize(size)))
	}
}

func (p *plot) curve(s series) {
	colour, dashes := p.colour(s[0].Ranks), "none"
	if s[0].Rewrite {
		dashes = "4 3"
	}
	var points []string
	for _, r := range s {
		if y := p.logRatio(r); !math.IsNaN(y) {
			points = append(points, fmt.Sprintf("%.1f,%.1f", p.x(r.Bytes), p.y(y)))
			p.addf(`<circle cx="%.1f" cy="%.1f" r="2" fill="%s"/>`, p.x(r.Bytes), p.y(y), colour)
		}
	}
	p.addf(`<polyline points="%s" fill="none" stroke="%s" stroke-width="1.5" stroke-dasharray="%s"/>`, strings.Join(points, " "), colour, dashes)
}
