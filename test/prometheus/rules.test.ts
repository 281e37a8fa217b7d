import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { parse } from 'yaml';

const read = (name: string) => parse(readFileSync(`deploy/prometheus/${name}`, 'utf8'));
const promtool = (...args: string[]) => execFileSync('promtool', args, { encoding: 'utf8' });

test('promtool accepts the configuration', () => {
  expect(promtool('check', 'config', '--syntax-only', 'deploy/prometheus/prometheus.yml')).toContain('SUCCESS');
});

test('the unit tests of the rules pass, and fire every alert', () => {
  expect(promtool('test', 'rules', 'deploy/prometheus/rules.test.yml')).toContain('SUCCESS');
  const alerts = read('rules.yml').groups[0].rules.flatMap((rule) => rule.alert ?? []);
  const fired = read('rules.test.yml')
    .tests.flatMap((one) => one.alert_rule_test)
    .flatMap((check) => (check.exp_alerts ? check.alertname : []));
  expect(new Set(fired)).toEqual(new Set(alerts));
});
