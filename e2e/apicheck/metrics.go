package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/kubestow/kubestow/controller"
	"github.com/kubestow/kubestow/stowmetrics"
)

func listMetrics() ([]string, error) {
	idle, err := controller.New("idle", func(context.Context, string) (controller.Result, error) { return controller.Result{}, nil })
	if err != nil {
		return nil, err
	}
	ofCache, cacheErr := listCollector(stowmetrics.NewCollector(fullStatus{}))
	ofController, controllerErr := listCollector(idle.Collector())
	return append(ofCache, ofController...), errors.Join(cacheErr, controllerErr)
}

// listCollector names all labels in one fact, since a new one changes what queries return.
func listCollector(collector prometheus.Collector) ([]string, error) {
	registry := prometheus.NewRegistry()
	if err := registry.Register(collector); err != nil {
		return nil, err
	}
	families, err := registry.Gather()
	if err != nil {
		return nil, err
	}
	if described := countDescribed(collector); described != len(families) {
		return nil, fmt.Errorf("only %d of %d metrics have a value; extend fullStatus", len(families), described)
	}
	var facts []string
	for _, family := range families {
		var labels []string
		for _, label := range family.GetMetric()[0].GetLabel() {
			labels = append(labels, label.GetName())
		}
		facts = append(facts, fmt.Sprintf("%s{%s} %s", family.GetName(), strings.Join(labels, ","), strings.ToLower(family.GetType().String())))
	}
	return facts, nil
}

func countDescribed(collector prometheus.Collector) (count int) {
	descriptions := make(chan *prometheus.Desc)
	go func() {
		defer close(descriptions)
		collector.Describe(descriptions)
	}()
	for range descriptions {
		count++
	}
	return count
}
